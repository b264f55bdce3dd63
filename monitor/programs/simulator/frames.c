/* Keeps the resident pages in a hash table, and in a ring that is ordered by age. */
#include "frames.h"

#include "base/common.h"

struct frames make_frames(uint32_t capacity, enum eviction eviction) {
    uint64_t bucket_count = 1;
    while (bucket_count < 2 * (uint64_t)capacity)
        bucket_count *= 2;
    return (struct frames){
        .eviction = eviction,
        .capacity = capacity,
        .bucket_mask = bucket_count - 1,
        .buckets = allocate(bucket_count * sizeof(uint32_t)),
        .all = allocate(((size_t)capacity + 1) * sizeof(struct frame)),
    };
}

/*
 * Neighbouring pages get neighbouring buckets, so that a small program touches little of a large
 * table.
 */
static uint32_t *bucket_of(const struct frames *frames, uint64_t page) {
    uint64_t scattered_run = (page >> 6) * 0x9e3779b97f4a7c15 >> 32;
    return &frames->buckets[(scattered_run + page) & frames->bucket_mask];
}

/* Returns the link that leads to the page's frame, or else the link that ends its chain. */
static uint32_t *link_to(const struct frames *frames, uint64_t page) {
    uint32_t *link = bucket_of(frames, page);
    while (*link && frames->all[*link].page != page)
        link = &frames->all[*link].next_in_bucket;
    return link;
}

static void leave_ring(struct frame *all, uint32_t index) {
    all[all[index].older].newer = all[index].newer;
    all[all[index].newer].older = all[index].older;
}

static void join_as_newest(struct frame *all, uint32_t index) {
    all[index].older = all[0].older;
    all[index].newer = 0;
    all[all[0].older].newer = index;
    all[0].older = index;
}

static uint32_t vacant_frame(struct frames *frames) {
    if (frames->used < frames->capacity)
        return ++frames->used;
    uint32_t oldest = frames->all[0].newer;
    const struct frame *victim = &frames->all[oldest];
    frames->traffic.write_backs += victim->is_dirty;
    *link_to(frames, victim->page) = victim->next_in_bucket;
    leave_ring(frames->all, oldest);
    return oldest;
}

bool touch_page(struct frames *frames, uint64_t page, bool is_store) {
    uint32_t index = *link_to(frames, page);
    if (index) {
        frames->all[index].is_dirty |= is_store;
        if (frames->eviction == EVICT_LEAST_RECENT && frames->all[index].newer) {
            leave_ring(frames->all, index);
            join_as_newest(frames->all, index);
        }
        return true;
    }
    frames->traffic.misses++;
    index = vacant_frame(frames);
    uint32_t *bucket = bucket_of(frames, page);
    frames->all[index] =
        (struct frame){.page = page, .next_in_bucket = *bucket, .is_dirty = is_store};
    *bucket = index;
    join_as_newest(frames->all, index);
    return false;
}
