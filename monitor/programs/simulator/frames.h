/*
 * Simulates room for a fixed number of pages: main memory, the scratchpad, or a program's decrypted
 * code.
 */
#pragma once

#include <stdbool.h>

#include "traffic.h"

enum eviction { EVICT_FIRST_IN, EVICT_LEAST_RECENT };

/* Links are indexes. Frame 0 holds no page: it ends each chain, and closes the ring of ages. */
struct frame {
    uint64_t page;
    uint32_t older, newer, next_in_bucket;
    bool is_dirty;
};

struct frames {
    enum eviction eviction;
    uint32_t capacity, used;
    uint64_t bucket_mask;
    uint32_t *buckets;
    struct frame *all;
    struct traffic traffic;
};

struct frames make_frames(uint32_t capacity, enum eviction eviction);
/* Returns true on a hit. On a miss, it loads the page, and evicts another if there is no room. */
bool touch_page(struct frames *frames, uint64_t page, bool is_store);
