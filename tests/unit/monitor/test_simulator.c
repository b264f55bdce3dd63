/* Checks the simulator's cache, frames, reader of reference logs and pager. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "programs/simulator/simulate.h"

static void test_cache_evicts_the_least_recent_line_of_a_set(void) {
    static struct cache cache;
    cache = make_cache(3, 2);
    touch_line(&cache, 0, false);
    touch_line(&cache, 3, true);
    touch_line(&cache, 1, false); /* in another set */
    touch_line(&cache, 0, false);
    assert(cache.traffic.misses == 3 && cache.traffic.write_backs == 0);
    touch_line(&cache, 6, false);
    touch_line(&cache, 0, false);
    assert(cache.traffic.misses == 4 && cache.traffic.write_backs == 1);
}

static uint64_t count_misses(uint32_t capacity, enum eviction eviction) {
    struct frames frames = make_frames(capacity, eviction);
    for (const char *page = "123412512345"; *page; page++)
        touch_page(&frames, (uint64_t)*page, false);
    free(frames.buckets);
    free(frames.all);
    return frames.traffic.misses;
}

/* On this sequence, first in, first out misses more often when it has more room. */
static void test_frames_show_beladys_anomaly(void) {
    assert(count_misses(3, EVICT_FIRST_IN) == 9 && count_misses(4, EVICT_FIRST_IN) == 10);
    assert(count_misses(3, EVICT_LEAST_RECENT) == 10 && count_misses(4, EVICT_LEAST_RECENT) == 8);
}

static struct lackey *reader_of(const char *text) {
    static struct lackey reader;
    reader = (struct lackey){.fd = memfd_create("log", 0)};
    assert(pwrite(reader.fd, text, strlen(text), 0) == (ssize_t)strlen(text));
    return &reader;
}

static void test_reader_skips_other_lines(void) {
    struct lackey *reader = reader_of("==1== Lackey\nhello\nI  0400a000,3\n M 1ffe,16\n");
    struct reference found;
    assert(lackey_next(reader, &found) == LACKEY_REFERENCE);
    assert(found.access == ACCESS_FETCH && found.address == 0x400a000 && found.size == 3);
    assert(lackey_next(reader, &found) == LACKEY_REFERENCE);
    assert(found.access == ACCESS_STORE && found.address == 0x1ffe && found.size == 16);
    assert(lackey_next(reader, &found) == LACKEY_END);
    assert(reader->lines == 4 && reader->foreign_lines == 1);
}

static void test_reader_refuses_damaged_references(void) {
    struct reference found;
    assert(lackey_next(reader_of(" L 10,0\n"), &found) == LACKEY_MALFORMED);
    assert(lackey_next(reader_of(" L ,4\n"), &found) == LACKEY_MALFORMED);
    assert(lackey_next(reader_of(" L ffffffffffffffff,2\n"), &found) == LACKEY_MALFORMED);
    assert(lackey_next(reader_of(" L 10,4"), &found) == LACKEY_CUT_OFF);
}

static void fetch(struct pager *pager, uint64_t address, uint64_t size) {
    page_code(pager, &(struct reference){.access = ACCESS_FETCH, .address = address, .size = size});
}

static void test_pager_finds_the_program_and_counts_only_its_code(void) {
    static struct pager pager;
    ARRAY_APPEND(&pager.code, (struct span){.start = 0x1000, .size = 0x3000});
    ARRAY_APPEND(&pager.entry_code, (struct span){.start = 0x1010, .size = 2});
    ARRAY_APPEND(&pager.entry_code, (struct span){.start = 0x1012, .size = 3});
    ARRAY_APPEND(&pager.limits, make_frames(2, EVICT_FIRST_IN));
    const struct traffic *faults = &pager.limits.items[0].traffic;

    fetch(&pager, 0x71010, 2); /* only resembles the entry point */
    fetch(&pager, 0x71012, 4);
    assert(!has_started(&pager));
    fetch(&pager, 0x51010, 2);
    fetch(&pager, 0x51012, 3);
    assert(has_started(&pager) && pager.load_address == 0x50000 && faults->misses == 1);
    fetch(&pager, 0x72000, 1);
    assert(faults->misses == 1);
    fetch(&pager, 0x52fff, 2); /* needs two pages */
    assert(faults->misses == 3);
}

int main(void) {
    test_cache_evicts_the_least_recent_line_of_a_set();
    test_frames_show_beladys_anomaly();
    test_reader_skips_other_lines();
    test_reader_refuses_damaged_references();
    test_pager_finds_the_program_and_counts_only_its_code();
}
