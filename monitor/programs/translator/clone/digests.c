#include "digests.h"

#define XXH_INLINE_ALL
#define XXH_NO_STDLIB
#include <xxhash.h>

#include "clone.h"
#include "machine_x86_64.h"
#include "undefined.h"

static struct page_digest *const samples = (struct page_digest *)DIGESTS_AREA;
static const struct page_digest *const goal = (const struct page_digest *)GOAL_AREA;

struct sentinel sentinel = {&sentinel.value, 0, 0};

/* It fills a page, since that is what the tracer fetches from the goal. */
static uint8_t vector_values[ASC_PAGE_SIZE];
static uint8_t goal_page[ASC_PAGE_SIZE];

static uint64_t digest_of_page(uint64_t address) {
    return XXH3_64bits((const void *)address, ASC_PAGE_SIZE);
}

static uint64_t digest_of_vectors(void) {
    copy_vector_values(vector_values);
    return XXH3_64bits(vector_values, VECTORS_SIZE);
}

/* Which pages of zeros exist is up to the kernel, so they don't count. */
uint64_t digest_state(void) {
    static uint8_t zeros[ASC_PAGE_SIZE];
    const struct span *spans = (const struct span *)SPANS_AREA;
    uint64_t span_count = REQUEST(ASK_FOR_SPANS), blank = digest_of_page((uint64_t)zeros);
    uint64_t count = 0, began = cycles();
    samples[count++] = (struct page_digest){0, digest_of_vectors()};
    for (const struct span *span = spans; span < spans + span_count; span++)
        for (uint64_t page = span->start; page < span->end && is_readable(page);
             page += ASC_PAGE_SIZE) {
            if (count == AREA_SIZE / sizeof *samples)
                give_up(NO_MEMORY, page);
            samples[count] = (struct page_digest){page, digest_of_page(page)};
            count += samples[count].digest != blank;
        }
    parameters.costs.hashing += cycles() - began;
    return count;
}

static bool has_goals_vectors(void) {
    static uint8_t goal_values[sizeof vector_values];
    static bool is_fetched;
    if (digest_of_vectors() == goal->digest)
        return true;
    if (!has_undefined_bytes())
        return false;
    if (!is_fetched)
        REQUEST(ASK_FOR_PAGE, vector_values, goal_values);
    is_fetched = true;
    return !differs(&(struct comparison){vector_values, goal_values, VECTORS_SIZE, 0});
}

static struct comparison fetch_page(uint64_t address) {
    REQUEST(ASK_FOR_PAGE, address, goal_page);
    return (struct comparison){(const uint8_t *)address, goal_page, ASC_PAGE_SIZE, address};
}

/* For a page whose digest is not the goal's. */
static bool differs_in_defined_bytes(uint64_t address) {
    if (!has_undefined_bytes() || !is_readable(address))
        return true;
    struct comparison page = fetch_page(address);
    return differs(&page);
}

/* Returns the address of the first page that differs from the goal's, or zero. */
static uint64_t find_difference(void) {
    const struct page_digest *own = samples + 1, *own_end = samples + digest_state();
    const struct page_digest *other = goal + 1, *other_end = goal + parameters.goal_count;
    while (own < own_end || other < other_end) {
        uint64_t own_page = own < own_end ? own->address : UINT64_MAX;
        uint64_t other_page = other < other_end ? other->address : UINT64_MAX;
        uint64_t page = smaller(own_page, other_page);
        bool is_same = own_page == other_page && own->digest == other->digest;
        if (!is_same && differs_in_defined_bytes(page))
            return page;
        own += own_page == page;
        other += other_page == page;
    }
    return 0;
}

void compare_with_goal(void) {
    if (!has_goals_vectors())
        give_up(OTHER_VECTORS, machine.registers.address);
    uint64_t page = find_difference();
    if (page)
        give_up(OTHER_MEMORY, page);
}

void sentinel_disregard(uint64_t address) {
    uint64_t offset = address - (uint64_t)sentinel.word;
    if (offset < sizeof sentinel.mask) {
        sentinel.mask &= ~(0xffull << 8 * offset);
        sentinel.value &= sentinel.mask;
    }
}

static void post_sentinel(const struct comparison *page, size_t word) {
    sentinel = (struct sentinel){(const uint64_t *)(page->address + word), 0, UINT64_MAX};
    memcpy(&sentinel.value, page->programs + word, sizeof sentinel.value);
    for (size_t at = word; at < word + sizeof sentinel.value; at++)
        if (page->own[at] != page->programs[at] && !differs_at(page, at))
            sentinel_disregard(page->address + at);
}

bool has_reached_goal(void) {
    if (!has_goals_vectors())
        return false;
    uint64_t address = find_difference();
    if (!address)
        return true;
    struct comparison page = fetch_page(address);
    size_t last = page.size - 1;
    while (last > 0 && !differs_at(&page, last))
        last--;
    post_sentinel(&page, last - last % sizeof sentinel.value);
    return false;
}
