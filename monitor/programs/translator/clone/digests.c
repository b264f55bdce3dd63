/* Hashes the clone's pages, and compares them with the goal's. */
#include "digests.h"

#define XXH_INLINE_ALL
#define XXH_NO_STDLIB
#include <xxhash.h>

#include "clone.h"
#include "machine_x86_64.h"
#include "undefined.h"

static struct page_digest *const digests = (struct page_digest *)DIGESTS_AREA;
static const struct page_digest *const goal = (const struct page_digest *)GOAL_AREA;

struct sentinel sentinel = {.word = &sentinel.value};

/*
 * This buffer has a page's size, because the tracer copies a whole page of it from the goal's
 * clone.
 */
static uint8_t vector_values[ASC_PAGE_SIZE];
static uint8_t goal_page[ASC_PAGE_SIZE];

static uint64_t digest_of_page(uint64_t address) {
    return XXH3_64bits((const void *)address, ASC_PAGE_SIZE);
}

static uint64_t digest_of_vectors(void) {
    copy_vector_values(vector_values);
    return XXH3_64bits(vector_values, VECTORS_SIZE);
}

/* Pages of zeros are left out, because the kernel decides which of them exist. */
uint64_t digest_state(void) {
    static uint8_t zeros[ASC_PAGE_SIZE];
    const struct span *spans = (const struct span *)SPANS_AREA;
    uint64_t span_count = REQUEST(ASK_FOR_SPANS), blank = digest_of_page((uint64_t)zeros);
    uint64_t count = 0, began = cycles();
    digests[count++] = (struct page_digest){.digest = digest_of_vectors()};
    for (const struct span *span = spans; span < spans + span_count; span++)
        for (uint64_t page = span->start; page < span->end && is_readable(page);
             page += ASC_PAGE_SIZE) {
            if (count == AREA_SIZE / sizeof *digests)
                fail_epoch(NO_MEMORY, page);
            digests[count] = (struct page_digest){.address = page, .digest = digest_of_page(page)};
            count += digests[count].digest != blank;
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
    return !differs(
        &(struct comparison){.own = vector_values, .expected = goal_values, .size = VECTORS_SIZE});
}

static struct comparison fetch_page(uint64_t address) {
    REQUEST(ASK_FOR_PAGE, address, goal_page);
    return (struct comparison){.own = (const uint8_t *)address,
                               .expected = goal_page,
                               .size = ASC_PAGE_SIZE,
                               .address = address};
}

/* A page whose digest isn't the goal's still matches if only undefined bytes differ. */
static bool differs_in_defined_bytes(uint64_t address) {
    if (!has_undefined_bytes() || !is_readable(address))
        return true;
    struct comparison page = fetch_page(address);
    return differs(&page);
}

/* Returns the address of the first page that differs from the goal's, or zero. */
static uint64_t find_difference(void) {
    const struct page_digest *own = digests + 1, *own_end = digests + digest_state();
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
        fail_epoch(OTHER_VECTORS, machine.registers.address);
    uint64_t page = find_difference();
    if (page)
        fail_epoch(OTHER_MEMORY, page);
}

void sentinel_ignore_byte(uint64_t address) {
    uint64_t offset = address - (uint64_t)sentinel.word;
    if (offset < sizeof sentinel.mask) {
        sentinel.mask &= ~(0xffull << 8 * offset);
        sentinel.value &= sentinel.mask;
    }
}

static void set_sentinel(const struct comparison *page, size_t word) {
    sentinel =
        (struct sentinel){.word = (const uint64_t *)(page->address + word), .mask = UINT64_MAX};
    memcpy(&sentinel.value, page->expected + word, sizeof sentinel.value);
    for (size_t at = word; at < word + sizeof sentinel.value; at++)
        if (page->own[at] != page->expected[at] && !differs_at(page, at))
            sentinel_ignore_byte(page->address + at);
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
    set_sentinel(&page, last - last % sizeof sentinel.value);
    return false;
}
