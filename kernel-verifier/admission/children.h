/*
 * The bound of `children` is the set of calls that a program's descendants may make after an exec.
 * The tracer and a zone's filter both apply it.
 */
#pragma once

#include "core/table.h"
#include "filter.h"

/* Returns NULL unless the policy has `children`. The table must be authentic. */
static inline const struct asc_children *asc_children_of(const struct asc_table *table) {
    const uint32_t offset = table->header->children;
    return offset ? (const void *)(table->strings + offset) : NULL;
}

/* Returns the files that may be executed, as a list of strings, or NULL if a rule decides that. */
static inline const char *asc_child_names(const struct asc_table *table) {
    const struct asc_children *children = asc_children_of(table);
    return children && table->strings[children->names] ? table->strings + children->names : NULL;
}

/* With ASC_UNAVAILABLE, the call fails with `error`, and nothing is reported. */
struct asc_child_verdict {
    enum asc_verdict verdict;
    uint32_t error;
};

struct asc_child_verdict asc_check_child(const struct asc_table *table,
                                         const struct asc_call *call);

/* Compiles the same decision, to go in front of a filter as filter.h describes. */
asc_label asc_emit_children(struct asc_compiler *compiler, const struct asc_table *table);

/*
 * `site_checks: critical` allows a call whoever makes it. This goes on at `by_site` for each such
 * call that the bound doesn't allow as freely, and at `by_number` for all others.
 */
asc_label asc_emit_withheld_calls(struct asc_compiler *compiler, const struct asc_table *table,
                                  asc_label by_site, asc_label by_number);
