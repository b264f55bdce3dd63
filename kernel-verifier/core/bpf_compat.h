/*
 * The idioms that let the rule check compile both for the tracer and for eBPF, where
 * lsm/bpf.h defines them. Here they cost nothing.
 */
#pragma once

#include "base.h"

/* What a loop's step returns. */
enum { ASC_NEXT, ASC_DONE };

#ifndef __bpf__
/* For each use of a pointer into a table, or to a name. */
#define ASC_AT(pointer) (pointer)

/* For a number that the kernel's verifier would otherwise follow through all its values. */
#define ASC_OPAQUE(number) (number)

/* Calls `step(index, &loop)`. `changing`, in whole words, is all that a step changes in `loop`. */
#define ASC_REPEAT(count, step, loop, changing)                                                    \
    for (uint32_t index_ = 0, end_ = (count); index_ < end_ && !step(index_, &(loop));)            \
    index_++
#endif
