#include "fallback.h"

#include <time.h>

#include "abi_x86_64.h"
#include "event.h"
#include "log.h"

void fallback_begin(struct image *image, const char *object) {
    if (!image->fallback_cause)
        image->fallback_cause = copy_string(object);
}

static void collect_numbers(struct asc_numbers *numbers, const struct asc_table *table) {
    numbers->any = table->header->flags & (ASC_FLAG_PLUGINS | ASC_FLAG_AUDIT);
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        uint32_t number = table->descriptors[i].number;
        numbers->any |= number == ASC_ANY_NUMBER;
        if (number < ASC_NUMBER_COUNT)
            numbers->set[number / 8] |= (uint8_t)(1 << number % 8);
    }
}

/* The highest file is the loader or a static program, and the libraries lie just below it. */
static void find_busiest_code(struct asc_numbers *numbers, const struct image *image) {
    const struct placement *end = image->placements + image->placement_count;
    for (const struct placement *at = image->placements; at < end; at++)
        if (at->mapping.kind == MAPPED_FILE && at->mapping.end > numbers->last_site)
            numbers->first_site = numbers->last_site = at->mapping.end;
    for (const struct placement *at = image->placements; at < end; at++)
        if (at->mapping.start >> 32 == numbers->last_site >> 32 &&
            at->mapping.start < numbers->first_site)
            numbers->first_site = at->mapping.start;
}

void fallback_complete(struct image *image) {
    if (!image->fallback_cause)
        return;
    image->policy.grant_count = 0;
    image->policy.numbers = allocate(sizeof *image->policy.numbers);
    collect_numbers(image->policy.numbers, &image->sealed.table);
    find_busiest_code(image->policy.numbers, image);
    image->expects_libraries = false;
}

bool fallback_covers(const struct image *ancestor, const struct image *image) {
    const struct asc_numbers *numbers = ancestor->policy.numbers;
    for (size_t i = 0; numbers && i < image->placement_count; i++)
        if (image->placements[i].mapping.start < numbers->last_site &&
            image->placements[i].mapping.end >= numbers->first_site)
            return true;
    return false;
}

void fallback_log(const struct image *image, int pid) {
    if (!image->fallback_cause)
        return;
    const struct asc_event event = {
        .call = {.site = ASC_SYSCALL_INSTRUCTION_SIZE,
                 .number = ASC_NR_execve,
                 .architecture = ASC_NATIVE_ARCHITECTURE},
        .violation = sealed_is_pending(&image->sealed) ? ASC_VIOLATES_UNSEALED : ASC_VIOLATES_STALE,
        .action = ASC_FELL_BACK,
        .program = image->program,
        .object = image->fallback_cause,
        .time = (uint64_t)time(NULL),
        .pid = (uint32_t)pid,
    };
    char buffer[ASC_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, &event);
    log_append(&image->sealed.store, &json, true);
}
