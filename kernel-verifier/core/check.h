/* The site check: may this call run? filter.c compiles the same decision to BPF. */
#pragma once

#include "asc_events.h"
#include "asc_format.h"
#include "base.h"

struct asc_call {
    uint64_t site; /* the address after the instruction */
    uint64_t arguments[6];
    uint32_t number;
    uint32_t architecture; /* AUDIT_ARCH_* */
};

/* A descriptor at the address where its object was loaded. */
struct asc_grant {
    uint64_t site;
    const struct asc_rule *rules;
    uint32_t rule_count;
    uint32_t number;
    bool reporter; /* made for the runtime's reporter, which the `deny` list doesn't bind */
};

/* Sites, both ends included. */
struct asc_site_range {
    uint64_t first, last;
};

/* What a stale policy allows: these numbers, with any arguments, from any site in this code. */
struct asc_numbers {
    bool any;
    uint8_t set[ASC_NUMBER_COUNT / 8];
    struct asc_site_range *code; /* sorted and disjoint when a filter is compiled from it */
    size_t code_count;
};

struct asc_policy {
    const struct asc_header *header;
    struct asc_grant *grants; /* sorted by site; a site's ASC_ANY_NUMBER comes last */
    size_t grant_count;
    bool traced;
    struct asc_numbers *numbers; /* or NULL */
};

enum asc_verdict {
    ASC_ALLOWED,
    ASC_UNAVAILABLE, /* answered with ENOSYS, from which callers fall back by themselves */
#define ASC_ENUMERATOR(id, name, reason, next) ASC_VIOLATES_##id,
    ASC_VIOLATIONS(ASC_ENUMERATOR)
#undef ASC_ENUMERATOR
        ASC_VERDICT_COUNT
};

/* Marks asc's RET_TRAP and RET_TRACE among those of a program's own filters. */
#define ASC_FILTER_MARK 0xa500u
#define ASC_FILTER_VERDICT_MASK 0xffu

/* A call that would get round the enforcement itself, whatever the program's code does. */
struct asc_guard {
    uint32_t number;
    uint32_t argument;
    uint32_t mask; /* of the argument's low word; zero for every use of the call */
    enum asc_verdict verdict;
    bool only_when_traced;
};

extern const struct asc_guard asc_guards[];
extern const size_t asc_guard_count;

static inline bool asc_has_number(const uint8_t set[ASC_NUMBER_COUNT / 8], uint32_t number) {
    return number < ASC_NUMBER_COUNT && set[number / 8] >> number % 8 & 1;
}

static inline void asc_add_number(uint8_t set[ASC_NUMBER_COUNT / 8], uint32_t number) {
    if (number < ASC_NUMBER_COUNT)
        set[number / 8] |= (uint8_t)(1 << number % 8);
}

static inline bool asc_numbers_include(const struct asc_numbers *numbers, uint32_t number) {
    return numbers->any || asc_has_number(numbers->set, number);
}

static inline bool asc_is_denied(const struct asc_header *header, uint32_t number) {
    return asc_has_number(header->denied, number);
}

static inline bool asc_is_held(const struct asc_header *header, uint32_t number) {
    return header->flags & ASC_FLAG_HOLDS && asc_has_number(header->sensitive, number);
}

/* For a traced program that has no policy: the tracer's guards apply, and all if it has rules. */
enum asc_verdict asc_check_plain(const struct asc_call *call, bool has_rules);
enum asc_verdict asc_check(const struct asc_policy *policy, const struct asc_call *call);
