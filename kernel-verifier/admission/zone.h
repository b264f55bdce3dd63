/*
 * An address zone is a range in which the kernel puts no new program, and in which a hardened
 * program keeps libraries. docs/internals/zone.md explains the scheme.
 */
#pragma once

#include "core/protocol.h"
#include "core/table.h"
#include "filter.h"

/*
 * The zones lie above the legacy layout's mapping base and V8's hints, and below PIE programs and
 * AddressSanitizer's heap, with up to 32 bits of randomisation.
 */
#define ASC_FIRST_ZONE 0x400000000000ull
#define ASC_ZONE_SIZE (1ull << 36)
#define ASC_ZONE_COUNT 256

/*
 * A zone's filter answers four of the prctl options in core/protocol.h for its descendants.
 * Released files have these values in their filters, so they must never change.
 *
 * prctl(ASC_IS_ZONE_TAKEN, index) fails with EBUSY if an ancestor has that zone.
 * prctl(ASC_FILTER_COST) fails with ASC_COST_BASE plus the cost of all the ancestors' filters, in
 * units of ASC_COST_UNIT instructions. The youngest filter's answer is the one that counts.
 * prctl(ASC_INHERITED_RULES) fails with ASC_RULES_BASE plus a set of asc_rule_trait, if an ancestor
 * has rules and no tracer.
 * prctl(ASC_HAS_RULES, identity) fails with EALREADY if such an ancestor's rules have that
 * identity.
 */
#define ASC_COST_BASE 1024
#define ASC_COST_UNIT 16
#define ASC_RULES_BASE 1024

enum asc_rule_trait {
    ASC_RULES_IN_LANDLOCK = 1,
    ASC_RULES_IN_LSM = 2,
    ASC_RULES_ON_FILES = 4, /* They restrict opening or executing. */
};

/* The rules that the kernel enforces on a program without a tracer. */
struct asc_kernel_rules {
    uint32_t own, inherited; /* These are sets of asc_rule_trait. */
    uint64_t identity;
    bool has_guards; /* The filter must refuse what would get round the program's own. */
};

/*
 * The filters of a process may cost 32,768 instructions in all. Zones leave the rest for a tracer's
 * filter, a container's or a service's, and a descendant's own sandbox.
 */
#define ASC_ZONE_BUDGET 20480

struct asc_zone {
    uint64_t start;
    /* From here to the zone's end, any site may make any call. It is a multiple of 4 GiB, or 0. */
    uint64_t plugins;
    /* Calls from outside the zone come from children. Only the table's `children` limits them. */
    bool spares_children;
    const struct asc_table *table;
    /* Only this site may set up Syscall User Dispatch, or report to ascd. */
    uint64_t handler_site;
    struct asc_kernel_rules rules;
    size_t inherited_cost;
};

static inline bool asc_is_in_zone(uint64_t start, uint64_t address) {
    return address - start < ASC_ZONE_SIZE;
}

/* Works like asc_compile_filter, but also returns zero if the filter would exceed the budget. */
size_t asc_compile_zone_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                               const struct asc_zone *zone, const struct sock_filter **code);
