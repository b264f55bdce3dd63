/* A set-associative write-back cache, which evicts a set's least recently used line. */
#pragma once

#include <stdbool.h>

#include "traffic.h"

struct cache_line {
    uint64_t number;
    bool is_valid, is_dirty;
};

struct cache {
    uint64_t sets, ways;
    struct cache_line *lines; /* the lines of each set in turn, with the most recently used first */
    struct traffic traffic;
};

struct cache make_cache(uint64_t sets, uint64_t ways);
void touch_line(struct cache *cache, uint64_t number, bool is_store);
