/* The paper's functional simulator: a trace in, counts of misses and write-backs out. */
#pragma once

#include "cache.h"
#include "pager.h"

struct hierarchy {
    unsigned line_bits, page_bits;
    struct cache cache;
    struct frames scratchpad, memory;
};

/* Reads standard input. Prints lines of JSON: progress, and at last the counts. Either part may be
 * null. */
void simulate(struct hierarchy *hierarchy, struct pager *pager);
