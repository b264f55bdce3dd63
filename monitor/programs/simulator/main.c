/*
 * asc-simulator is the native half of `asc model`. The Python half checks the user's values and
 * words the errors.
 */
#include <stdio.h>

#include "base/common.h"
#include "measure.h"
#include "simulate.h"

#define USAGE                                                                                      \
    "usage: asc-simulator [-h LINE_BITS,SETS,WAYS,PAGE_BITS,SCRATCHPAD_PAGES,MEMORY_PAGES]\n"      \
    "           [-c CODE_START,SIZE]... [-o ENTRY_START,SIZE]... [-x] [-f|-l LIMIT]... <LOG\n"     \
    "       asc-simulator processor | fault\n"
#define MAX_COUNT (1ul << 30)

static _Noreturn void refuse_usage(void) {
    fputs(USAGE, stderr);
    exit(2);
}

static uint64_t next_number(char **text, uint64_t least, uint64_t most) {
    char *end;
    uint64_t number = strtoull(*text, &end, 10);
    if (end == *text || number < least || number > most)
        refuse_usage();
    *text = end + (*end == ',');
    return number;
}

static struct frames next_frames(char **text, uint64_t least, enum eviction eviction) {
    return make_frames((uint32_t)next_number(text, least, MAX_COUNT), eviction);
}

static struct hierarchy parse_hierarchy(char *text) {
    struct hierarchy hierarchy = {.line_bits = (unsigned)next_number(&text, 1, 30)};
    uint64_t sets = next_number(&text, 1, MAX_COUNT);
    hierarchy.cache = make_cache(sets, next_number(&text, 1, MAX_COUNT / sets));
    hierarchy.page_bits = (unsigned)next_number(&text, 1, 30);
    hierarchy.scratchpad = next_frames(&text, 1, EVICT_LEAST_RECENT);
    hierarchy.memory = next_frames(&text, 1, EVICT_LEAST_RECENT);
    return hierarchy;
}

static struct span parse_span(char *text) {
    uint64_t start = next_number(&text, 0, UINT64_MAX);
    return (struct span){.start = start, .size = next_number(&text, 1, UINT64_MAX)};
}

static void simulate_with_options(int count, char **arguments) {
    struct hierarchy hierarchy = {0};
    struct pager pager = {0};
    for (int option; (option = getopt(count, arguments, "h:c:o:xf:l:")) != -1;) {
        char *value = optarg;
        if (option == 'h')
            hierarchy = parse_hierarchy(value);
        else if (option == 'c')
            ARRAY_APPEND(&pager.code, parse_span(value));
        else if (option == 'o')
            ARRAY_APPEND(&pager.entry_code, parse_span(value));
        else if (option == 'x')
            pager.is_fixed = true;
        else if (option == 'f' || option == 'l')
            ARRAY_APPEND(
                &pager.limits,
                next_frames(&value, 2, option == 'f' ? EVICT_FIRST_IN : EVICT_LEAST_RECENT));
        else
            refuse_usage();
    }
    simulate(hierarchy.page_bits ? &hierarchy : NULL, pager.entry_code.count ? &pager : NULL);
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "processor") == 0)
        measure_processor();
    else if (count == 2 && strcmp(arguments[1], "fault") == 0)
        measure_fault();
    else
        simulate_with_options(count, arguments);
}
