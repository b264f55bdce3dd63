/*
 * A compressed segment of the log. Taint only ever flows by copies and unions, so what a segment
 * leaves behind, and what it asserts, are unions of bytes that the map had before it.
 */
#pragma once

#include "record.h"

#define LINE 16 /* bytes of the map that are followed together */
#define MAX_LINES (1 << 16)
#define MAX_NODES (1 << 17)
#define MAX_ASSERTIONS (1 << 14)

/* Known to be clean or tainted, a byte as it was before the segment, or a node. */
typedef uint32_t value;
enum { CLEAN, TAINTED, FIRST_LEAF = 4 * WIDEST, FIRST_NODE = FIRST_LEAF + MAX_LINES * LINE };

/* Followed by that many of each, in this order. */
struct summary {
    uint32_t line_count, node_count, assertion_count, outcome_count;
};

#define UNALIGNED __attribute__((packed, aligned(4)))

struct UNALIGNED line {
    uint64_t number : 44; /* its address, in lines */
    uint64_t index : 20;  /* its leaves' place, in lines */
};

/* The union of two values, or with `second` below FIRST_LEAF, of that many leaves in a row. */
struct node {
    value first, second;
};

struct UNALIGNED assertion {
    uint64_t instruction;
    value value;
};

struct UNALIGNED outcome {
    uint64_t address : 48, size : 16;
    value value : 31;
    value is_copy : 1; /* of leaves in a row. Otherwise each byte gets the same value. */
};

#define LARGEST_SUMMARY                                                                            \
    (sizeof(struct summary) + MAX_LINES * (sizeof(struct line) + LINE * sizeof(struct outcome)) +  \
     MAX_NODES * sizeof(struct node) + MAX_ASSERTIONS * sizeof(struct assertion))

/* Takes as many records as one summary holds, and moves `next` past them. Returns its end. */
void *compress(struct summary *summary, const struct record **next, const struct record *end);
/* Does to the map what its records would have done. Returns its end. */
const void *merge(const struct summary *summary);
