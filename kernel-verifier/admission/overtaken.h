/*
 * The runtime and its helper each read the seal, and `asc seal` may replace it in between. Each
 * would then enforce its share of another table, and a family of rules could be in neither share.
 */
#pragma once

#include "core/table.h"

#define ASC_OVERTAKEN "`asc seal` has changed the program's rules during this start"
#define ASC_START_AGAIN "start it again"

/* If so, each family is enforced as one of the two tables has it, so the start may go on. */
static inline bool asc_divide_rules_alike(const struct asc_header *a, const struct asc_header *b) {
    return a->restricted == b->restricted && a->landlocked == b->landlocked &&
           a->closed == b->closed && a->connect_abi == b->connect_abi && a->bind_abi == b->bind_abi;
}
