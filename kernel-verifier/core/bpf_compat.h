/*
 * These macros let the rule check compile both for the tracer and for eBPF. lsm/bpf.h has the eBPF
 * definitions. The ones here cost nothing.
 */
#pragma once

#include "base.h"

/* The step function of ASC_REPEAT returns one of these. */
enum { ASC_NEXT, ASC_DONE };

#ifndef __bpf__
/* Wraps each use of a pointer into a table or to a name. In eBPF, such a pointer is an offset. */
#define ASC_AT(pointer) (pointer)

/* Wraps a number that the BPF verifier would otherwise follow through all of its values. */
#define ASC_OPAQUE(number) (number)

/*
 * Calls `step(index, &loop)` up to `count` times. `changing` is the part of `loop` that a step
 * changes, and must consist of whole 64-bit words.
 */
#define ASC_REPEAT(count, step, loop, changing)                                                    \
    for (uint32_t index_ = 0, end_ = (count); index_ < end_ && !step(index_, &(loop));)            \
    index_++
#endif
