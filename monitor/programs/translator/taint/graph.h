/* What a segment has done so far, in terms of the map before it. Compression's first pass. */
#pragma once

#include "summary.h"

extern struct graph {
    uint32_t line_count, node_count, assertion_count;
    uint64_t addresses[MAX_LINES];
    _Alignas(64) value now[MAX_LINES * LINE]; /* byte `i` starts out as FIRST_LEAF + i */
    struct node nodes[MAX_NODES];
    struct assertion assertions[MAX_ASSERTIONS];
} graph;

/* Returns the first record for which there was no room. */
const struct record *graph_build(const struct record *next, const struct record *end);
