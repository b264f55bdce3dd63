/*
 * A summary is a compressed segment of the log. Taint flows only by copies and unions. So each byte
 * that a segment writes or asserts is a union of leaves, which are the map's bytes before the
 * segment.
 */
#pragma once

#include "record.h"

#define LINE 16 /* the number of the map's bytes that are tracked together */
#define MAX_LINES (1 << 16)
#define MAX_NODES (1 << 17)
#define MAX_ASSERTIONS (1 << 14)

/* A value is CLEAN, TAINTED, the number of a leaf, or the number of a node. */
typedef uint32_t value;
enum { CLEAN, TAINTED, FIRST_LEAF = 4 * WIDEST, FIRST_NODE = FIRST_LEAF + MAX_LINES * LINE };

/* The lines, nodes, assertions and outcomes follow this header, in that order. */
struct summary {
    uint32_t line_count, node_count, assertion_count, outcome_count;
};

#define UNALIGNED __attribute__((packed, aligned(4)))

struct UNALIGNED line {
    uint64_t number : 44; /* the line's address, divided by LINE */
    uint64_t index : 20;  /* its first leaf is FIRST_LEAF + index * LINE */
};

/*
 * A node is the union of two values. If `second` is below FIRST_LEAF, it is instead the union of
 * that many consecutive leaves, starting at `first`.
 */
struct node {
    value first, second;
};

struct UNALIGNED assertion {
    uint64_t instruction;
    value value;
};

/* An outcome gives the final taint of a range of the map. */
struct UNALIGNED outcome {
    uint64_t address : 48, size : 16;
    value value : 31;
    value is_copy : 1; /* the bytes get consecutive leaves, and not all the same value */
};

#define LARGEST_SUMMARY                                                                            \
    (sizeof(struct summary) + MAX_LINES * (sizeof(struct line) + LINE * sizeof(struct outcome)) +  \
     MAX_NODES * sizeof(struct node) + MAX_ASSERTIONS * sizeof(struct assertion))

/* Summarises as many records as fit, and moves `next` past them. Returns the summary's end. */
void *compress(struct summary *summary, const struct record **next, const struct record *end);
/* Changes the map as the summary's records would have. Returns the summary's end. */
const void *merge(const struct summary *summary);
