/* Simulates the cache. Each set's lines are kept in the order of their last use. */
#include "cache.h"

#include "base/common.h"

struct cache make_cache(uint64_t sets, uint64_t ways) {
    return (struct cache){
        .sets = sets, .ways = ways, .lines = allocate(sets * ways * sizeof(struct cache_line))};
}

static uint64_t set_of(const struct cache *cache, uint64_t number) {
    /* A division would cost more than the rest of a hit. */
    bool is_power_of_two = !(cache->sets & (cache->sets - 1));
    return is_power_of_two ? number & (cache->sets - 1) : number % cache->sets;
}

void touch_line(struct cache *cache, uint64_t number, bool is_store) {
    struct cache_line *set = cache->lines + set_of(cache, number) * cache->ways;
    uint64_t way = 0;
    while (way < cache->ways && !(set[way].is_valid && set[way].number == number))
        way++;
    if (way == cache->ways) {
        way--;
        cache->traffic.misses++;
        cache->traffic.write_backs += set[way].is_dirty;
        set[way] = (struct cache_line){.number = number, .is_valid = true};
    }
    set[way].is_dirty |= is_store;
    for (; way; way--) {
        struct cache_line newer = set[way - 1];
        set[way - 1] = set[way];
        set[way] = newer;
    }
}
