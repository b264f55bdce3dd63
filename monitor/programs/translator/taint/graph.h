/*
 * The first pass of compression. The graph gives each byte that a segment of the log has touched in
 * terms of the map before that segment.
 */
#pragma once

#include "summary.h"

extern struct graph {
    uint32_t line_count, node_count, assertion_count;
    uint64_t addresses[MAX_LINES];
    _Alignas(64) value now[MAX_LINES * LINE]; /* byte `i` starts out as FIRST_LEAF + i */
    struct node nodes[MAX_NODES];
    struct assertion assertions[MAX_ASSERTIONS];
} graph;

/* Builds a new graph from the records. Returns the first for which there was no room, or `end`. */
const struct record *graph_build(const struct record *next, const struct record *end);
