/*
 * The functional simulator of Nicol and Okhravi's paper. It counts the misses and write-backs of a
 * reference log.
 */
#pragma once

#include "cache.h"
#include "pager.h"

struct hierarchy {
    unsigned line_bits, page_bits;
    struct cache cache;
    struct frames scratchpad, memory;
};

/*
 * Reads the log from standard input. Prints lines of JSON: the progress, and finally the counts.
 * Either argument may be NULL.
 */
void simulate(struct hierarchy *hierarchy, struct pager *pager);
