/* Compiles a policy to a seccomp filter: a search tree on the instruction's address. */
#pragma once

#include <linux/seccomp.h>

#include "assembler.h"
#include "core/check.h"

/* Offsets in struct seccomp_data. A 64-bit field's offset is that of its low word. */
#define ASC_FIELD(name) offsetof(struct seccomp_data, name)
#define ASC_ARGUMENT(index) ((uint32_t)(ASC_FIELD(args) + (index) * sizeof(uint64_t)))
#define ASC_HIGH_WORD sizeof(uint32_t)

/* The compiler's scratch space, which also holds the finished filter. */
struct asc_compiler {
    const struct asc_policy *policy;
    asc_label returns[ASC_VERDICT_COUNT]; /* Each verdict's label is zero until its first use. */
    asc_label elsewhere;                  /* Calls from a site without a grant go here. */
    asc_label any_call;                   /* This too is zero until its first use. */
    asc_label site_checks; /* The finished filter, less the test for frequent calls. */
    /* If the caller sets this, it has the last word on each call that a site allows. */
    asc_label (*guard)(struct asc_compiler *compiler, uint32_t number, asc_label allow);
    struct asc_assembler assembler;
};

/*
 * Returns the number of instructions, or zero if the policy doesn't fit in one filter. A traced
 * policy always fits: the tracer decides the sites that are left out.
 */
size_t asc_compile_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                          const struct sock_filter **code);

/*
 * After asc_compile_filter, these functions can put more tests in front of the filter, whose label
 * is its length. A prefix that tests for frequent calls itself can go on at `site_checks`. None of
 * them expects anything in the accumulator.
 */
asc_label asc_emit_verdict(struct asc_compiler *compiler, enum asc_verdict verdict);
/* Loads the word at `offset`, and compares it as asc_emit_branch does. */
asc_label asc_emit_test(struct asc_compiler *compiler, uint32_t offset, uint16_t test,
                        uint32_t operand, asc_label taken, asc_label otherwise);
/* Judges a native call from a site that may make any call. `deny` and the guards still apply. */
asc_label asc_emit_any_call(struct asc_compiler *compiler);
/*
 * Allows the calls of `site_checks: critical`, or just returns `next` if the policy lacks that key.
 * This must start the filter: the kernel caches an answer only if the filter reaches it without
 * loading anything but the architecture and the number.
 */
asc_label asc_emit_frequent_calls(struct asc_compiler *compiler, asc_label next);
