/*
 * Says which of a table's rules a kernel's Landlock takes. The runtime and the helpers each ask the
 * kernel for its ABI, and so agree without a message.
 */
#pragma once

#include "core/interception.h"

/* This flag of landlock_create_ruleset asks for the ABI's version. */
#define ASC_LANDLOCK_VERSION 1

/* These are all families of paths and addresses, without ASC_SIGNALS. */
#define ASC_ALL_FAMILIES (ASC_SIGNALS - 1u)

uint32_t asc_taken_by_landlock(const struct asc_header *header, long abi);
/* Takes those families out of a copy of the header, which then holds what others must enforce. */
void asc_leave_to_landlock(struct asc_header *header, long abi);

/* The tracer is the only other back end for `signals: own`. */
static inline bool asc_traces_signals(const struct asc_header *header) {
    return header->restricted & ASC_SIGNALS;
}
