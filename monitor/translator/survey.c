#include "survey.h"

#define XXH_INLINE_ALL
#define XXH_NO_STDLIB
#include <xxhash.h>

#include "clone.h"
#include "x86_64/machine.h"

static struct sample *const samples = (struct sample *)SURVEY_AREA;
static const struct sample *const goal = (const struct sample *)GOAL_AREA;

struct sentinel sentinel = {&sentinel.value, 0};

static uint64_t digest_of_page(uint64_t address) {
    return XXH3_64bits((const void *)address, ASC_PAGE_SIZE);
}

static uint64_t digest_of_vectors(void) {
    static uint8_t values[VECTORS_SIZE];
    copy_vector_values(values);
    return XXH3_64bits(values, sizeof values);
}

/* Which pages of zeros exist is up to the kernel, so they don't count. */
uint64_t survey(void) {
    static uint8_t zeros[ASC_PAGE_SIZE];
    const struct span *spans = (const struct span *)SPANS_AREA;
    uint64_t span_count = REQUEST(ASK_FOR_SPANS), blank = digest_of_page((uint64_t)zeros);
    uint64_t count = 0, began = cycles();
    samples[count++] = (struct sample){0, digest_of_vectors()};
    for (const struct span *span = spans; span < spans + span_count; span++)
        for (uint64_t page = span->start; page < span->end && is_readable(page);
             page += ASC_PAGE_SIZE) {
            if (count == AREA_SIZE / sizeof *samples)
                give_up(NO_MEMORY, page);
            samples[count] = (struct sample){page, digest_of_page(page)};
            count += samples[count].digest != blank;
        }
    briefing.efforts.surveying += cycles() - began;
    return count;
}

/* Returns whether there is one. Its address is zero for the registers. */
static bool find_difference(uint64_t *address) {
    uint64_t count = survey(), same = 0;
    while (same < smaller(count, briefing.goal_count) &&
           memcmp(&samples[same], &goal[same], sizeof *goal) == 0)
        same++;
    *address = smaller(same < count ? samples[same].address : UINT64_MAX,
                       same < briefing.goal_count ? goal[same].address : UINT64_MAX);
    return *address != UINT64_MAX;
}

void compare_with_goal(void) {
    uint64_t address;
    if (find_difference(&address))
        give_up(address ? OTHER_MEMORY : OTHER_VECTORS,
                address ? address : machine.registers.address);
}

bool has_reached_goal(void) {
    static uint64_t words[ASC_PAGE_SIZE / sizeof(uint64_t)];
    uint64_t address;
    if (digest_of_vectors() != goal->digest)
        return false;
    if (!find_difference(&address))
        return true;
    REQUEST(ASK_FOR_PAGE, address, words);
    for (size_t i = 0; i < ASC_COUNT(words); i++)
        if (((const uint64_t *)address)[i] != words[i])
            sentinel = (struct sentinel){(const uint64_t *)address + i, words[i]};
    return false;
}
