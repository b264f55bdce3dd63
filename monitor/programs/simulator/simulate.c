/* Feeds each reference of the log to the simulated memories, and prints their counts. */
#include "simulate.h"

#include <stdio.h>
#include <unistd.h>

#include "base/json.h"

#define REFERENCES_PER_REPORT (1 << 20)

static const char *const endings[] = {
    [LACKEY_END] = "complete",
    [LACKEY_MALFORMED] = "malformed",
    [LACKEY_CUT_OFF] = "cut off",
    [LACKEY_UNREADABLE] = "unreadable",
};

/*
 * The cache and the scratchpad belong to two different machines, whose main memories behave alike.
 */
static void access_memory(struct hierarchy *hierarchy, const struct reference *reference) {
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

static void print_traffic(struct json *json, const char *level, struct traffic traffic) {
    json_begin_array(json, level);
    json_unsigned(json, NULL, traffic.misses);
    json_unsigned(json, NULL, traffic.write_backs);
    json_end_array(json);
}

static void print_faults(struct json *json, const struct pager *pager) {
    json_begin_array(json, "faults");
    FOR_EACH_IN_ARRAY (limit, &pager->limits)
        json_unsigned(json, NULL, limit->traffic.misses);
    json_end_array(json);
}

static void print_progress(uint64_t references) {
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_unsigned(&json, "references", references);
    json_end_object(&json);
    fflush(stdout);
}

void simulate(struct hierarchy *hierarchy, struct pager *pager) {
    static struct lackey reader = {.fd = STDIN_FILENO};
    uint64_t references = 0, instructions = 0;
    struct reference reference;
    enum lackey_result result;
    while ((result = lackey_next(&reader, &reference)) == LACKEY_REFERENCE) {
        instructions += reference.access == ACCESS_FETCH;
        if (hierarchy)
            access_memory(hierarchy, &reference);
        if (pager)
            page_code(pager, &reference);
        if (++references % REFERENCES_PER_REPORT == 0)
            print_progress(references);
    }
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_string(&json, "ending", endings[result]);
    json_unsigned(&json, "lines", reader.lines);
    json_unsigned(&json, "foreign_lines", reader.foreign_lines);
    json_unsigned(&json, "references", references);
    json_unsigned(&json, "instructions", instructions);
    if (hierarchy) {
        print_traffic(&json, "cache", hierarchy->cache.traffic);
        print_traffic(&json, "scratchpad", hierarchy->scratchpad.traffic);
        print_traffic(&json, "memory", hierarchy->memory.traffic);
    }
    if (pager && has_started(pager))
        print_faults(&json, pager);
    json_end_object(&json);
}
