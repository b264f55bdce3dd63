/* Compiles a policy to a seccomp filter: a search tree on the instruction's address. */
#pragma once

#include "assembler.h"
#include "core/check.h"

/* The compiler's scratch space, which also holds the finished filter. */
struct asc_compiler {
    const struct asc_policy *policy;
    asc_label returns[ASC_VERDICT_COUNT]; /* Each verdict's label is zero until its first use. */
    asc_label elsewhere;                  /* Calls from a site without a grant go here. */
    size_t shared_count;
    struct {
        const struct asc_grant *grants;
        uint32_t count;
        asc_label label;
    } shared[BPF_MAXINSNS / 2];
    struct asc_assembler assembler;
};

/*
 * Returns the number of instructions, or zero if the policy doesn't fit in one filter. A traced
 * policy always fits: the tracer decides the sites that are left out.
 */
size_t asc_compile_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                          const struct sock_filter **code);
