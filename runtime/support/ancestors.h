/*
 * What a start knows of the rules that its ancestors have left to Landlock or the kernel verifier.
 * They bind the runtime too, and no tracer is there to open a file or write code for it.
 */
#pragma once

#include "admission/zone.h"
#include "runtime.h"

/* This must come first in a start. */
void ask_ancestors(void);
/* Returns a set of asc_rule_trait. */
uint32_t inherited_rules(void);
/* If so, that tracer must admit this process. */
bool is_under_tracer(void);

/* If so, the runtime opens only what policygen/detours/descendants.py has allowed. */
static inline bool are_files_ruled(void) {
    return inherited_rules() & ASC_RULES_ON_FILES;
}

/* Landlock's rule for /proc/self stays with the process that has made it. */
static inline bool is_proc_hidden(void) {
    return are_files_ruled() && inherited_rules() & ASC_RULES_IN_LANDLOCK;
}

/* A helper must be executed and read /proc, and a tracer needs ptrace, which gets round the LSM. */
static inline bool are_helpers_barred(void) {
    return inherited_rules() & (ASC_RULES_ON_FILES | ASC_RULES_IN_LSM);
}

/* Service copies of one deployment share this value, and any other seal has its own. */
uint64_t identity_of_rules(const struct asc_table *table);
/* Do an ancestor's path and address rules stand in for this table's? */
bool has_inherited_rules_of(const struct asc_table *table);
