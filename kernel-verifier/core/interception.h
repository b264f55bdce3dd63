/* Which calls the deep rules must see, although their site allows them. */
#pragma once

#include "check.h"
#include "operation.h"

/*
 * The window: memory that only the tracer can write, from which the kernel reads a checked path.
 * It lies below every program, so that one comparison tells a filter whether a range may touch it.
 */
#define ASC_ARGUMENT_BUFFER_START 0x100000u
#define ASC_ARGUMENT_BUFFER_END 0x200000u

/* A call that matters only with some arguments. */
struct asc_interception {
    uint32_t number;
    uint32_t families; /* of which one must be inspected */
    uint8_t flags;
    uint32_t mask;   /* one of these bits must be set in `flags`, unless it is zero */
    uint8_t address; /* of memory that the call may replace, which must be low */
    uint8_t length;
};

extern const struct asc_interception asc_interceptions[];
extern const size_t asc_interception_count;

static inline bool asc_has_deep_rules(const struct asc_header *header) {
    return header->inspected || header->move_count;
}

/* Are there paths or addresses to be true to, whether the tracer checks them or the kernel? */
static inline bool asc_is_guarded(const struct asc_header *header) {
    return header->inspected || header->flags & ASC_FLAG_GUARDED;
}

bool asc_is_always_intercepted(const struct asc_header *header, uint32_t number);
bool asc_is_intercepted(const struct asc_header *header, const struct asc_call *call);
/* Does it only fetch from its first argument, a descriptor? */
bool asc_reads(uint32_t number);
/* Can the call run unseen while a check is pending? Some of the others can too, on a closer look.
 */
bool asc_is_harmless(uint32_t number);
/* Must the tracer see it for the sake of the policy's checks? */
bool asc_concerns_checks(const struct asc_header *header, const struct asc_call *call);
/* Would the call change what a path means, or take the window away? */
bool asc_is_bypass(const struct asc_header *header, const struct asc_call *call);
