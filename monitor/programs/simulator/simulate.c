#include "simulate.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define REFERENCES_PER_REPORT (1 << 20)

static const char *const endings[] = {
    [LACKEY_END] = "complete",
    [LACKEY_MALFORMED] = "malformed",
    [LACKEY_CUT_OFF] = "cut off",
    [LACKEY_UNREADABLE] = "unreadable",
};

/* The cache and the scratchpad belong to two machines, whose main memories behave alike. */
static void refer(struct hierarchy *hierarchy, const struct reference *reference) {
    bool is_store = reference->access == ACCESS_STORE;
    uint64_t first = reference->address, last = last_byte(reference);
    for (uint64_t line = first >> hierarchy->line_bits; line <= last >> hierarchy->line_bits;
         line++)
        touch_line(&hierarchy->cache, line, is_store);
    for (uint64_t page = first >> hierarchy->page_bits; page <= last >> hierarchy->page_bits;
         page++) {
        touch_page(&hierarchy->scratchpad, page, is_store);
        touch_page(&hierarchy->memory, page, is_store);
    }
}

static void print_traffic(const char *level, struct traffic traffic) {
    printf(", \"%s\": [%" PRIu64 ", %" PRIu64 "]", level, traffic.misses, traffic.write_backs);
}

static void print_faults(const struct pager *pager) {
    printf(", \"faults\": [");
    for (size_t i = 0; i < pager->limit_count; i++)
        printf("%s%" PRIu64, i ? ", " : "", pager->limits[i].traffic.misses);
    printf("]");
}

void simulate(struct hierarchy *hierarchy, struct pager *pager) {
    static struct lackey trace = {.fd = STDIN_FILENO};
    uint64_t references = 0, instructions = 0;
    struct reference reference;
    enum lackey_result result;
    while ((result = lackey_next(&trace, &reference)) == LACKEY_REFERENCE) {
        instructions += reference.access == ACCESS_FETCH;
        if (hierarchy)
            refer(hierarchy, &reference);
        if (pager)
            page_code(pager, &reference);
        if (++references % REFERENCES_PER_REPORT == 0) {
            printf("{\"references\": %" PRIu64 "}\n", references);
            fflush(stdout);
        }
    }
    printf("{\"ending\": \"%s\", \"lines\": %" PRIu64 ", \"foreign_lines\": %" PRIu64
           ", \"references\": %" PRIu64 ", \"instructions\": %" PRIu64,
           endings[result], trace.lines, trace.foreign_lines, references, instructions);
    if (hierarchy) {
        print_traffic("cache", hierarchy->cache.traffic);
        print_traffic("scratchpad", hierarchy->scratchpad.traffic);
        print_traffic("memory", hierarchy->memory.traffic);
    }
    if (pager && has_started(pager))
        print_faults(pager);
    puts("}");
}
