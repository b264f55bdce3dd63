/* libFuzzer target: whatever the parser accepts must be safe for all the code behind it. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "admission/filter.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "core/rules.h"
#include "core/unwind.h"

/* Reads every byte that a tag would cover. */
static void fold(const void *key, const struct asc_bytes *parts, size_t count, uint8_t *tag) {
    memset(tag, 0, ASC_TAG_SIZE);
    for (size_t part = 0; part < count; part++)
        for (size_t i = 0; i < parts[part].size; i++)
            tag[i % ASC_TAG_SIZE] ^= ((const uint8_t *)parts[part].start)[i];
}

static void explain(const struct asc_table *table, const struct asc_policy *policy,
                    uint32_t index) {
    const struct asc_descriptor *descriptor = &table->descriptors[index];
    const char *path = table->strings + table->objects[descriptor->object].path;
    struct asc_event event = {
        .call = {.site = descriptor->site,
                 .number = descriptor->number,
                 .architecture = ASC_NATIVE_ARCHITECTURE},
        .program = path,
        .object = path,
    };
    event.violation = asc_check(policy, &event.call);
    char buffer[ASC_EVENT_SIZE];
    struct asc_text text = ASC_TEXT(buffer);
    asc_put_event_json(&text, &event);
    assert(memchr(buffer, '\n', text.length) == buffer + text.length - 1);
    assert(buffer[text.length - 2] == '}');
}

static void apply_rules(const struct asc_table *table) {
    const char *name = table->strings + table->objects[0].path;
    const struct asc_access_request requests[] = {
        {.family = ASC_FAMILY_OPEN,
         .access = ASC_ACCESS_READ,
         .name = name,
         .spelling = name,
         .caller = 0x1000},
        {.family = ASC_FAMILY_CONNECT, .access = ASC_ACCESS_REACH, .port = 80},
    };
    asc_missing_to_move(table, &requests[0], &requests[1]);
    asc_missing_access(table, &requests[1]);
    struct asc_state state = {0};
    asc_step(table, &state,
             asc_moves_of(table, ASC_NR_openat, 0x1000, requests, ASC_COUNT(requests)));
    asc_step(table, &state, asc_moves_of(table, ASC_CLOSING, ASC_ANY_CALLER, requests, 1));
    asc_step(table, &state, ~0ull);
    asc_frame_at(table, 1, 0x1000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct asc_compiler compiler;
    struct asc_table table;
    if (asc_table_parse(&table, data, size))
        return 0;
    asc_header_is_authentic(&table, fold, NULL);
    apply_rules(&table);

    uint32_t count = table.header->descriptor_count;
    struct asc_policy policy = {.header = table.header,
                                .grants = calloc(count + 1, sizeof *policy.grants),
                                .traced = size % 2};
    for (uint32_t i = 0; i < count; i++) {
        const struct asc_descriptor *d = &table.descriptors[i];
        asc_descriptor_is_authentic(&table, i, fold, NULL);
        if (d->object == table.descriptors[count - 1].object)
            policy.grants[policy.grant_count++] =
                (struct asc_grant){.site = d->site,
                                   .rules = table.rules + d->first_rule,
                                   .rule_count = d->rule_count,
                                   .number = d->number};
    }
    const struct sock_filter *code;
    assert(asc_compile_filter(&compiler, &policy, &code) <= BPF_MAXINSNS);
    if (count > 0)
        explain(&table, &policy, count - 1);
    free(policy.grants);
    return 0;
}
