#include "fallback.h"

#include <time.h>

#include "admission/equivalents.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "log.h"

void fallback_begin(struct image *image, const char *object) {
    if (!image->fallback_cause)
        image->fallback_cause = copy_string(object);
}

static void collect_numbers(struct asc_numbers *numbers, const struct asc_table *table) {
    /* Audit mode lets each call run, so none may fail with ENOSYS. */
    numbers->any = table->header->flags & ASC_FLAG_AUDIT;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        numbers->any |= table->descriptors[i].number == ASC_ANY_NUMBER;
        asc_add_number(numbers->set, table->descriptors[i].number);
    }
    equivalents_add(numbers, table->header);
}

static void add_code(struct asc_numbers *numbers, uint64_t first, uint64_t last) {
    numbers->code = resize(numbers->code, numbers->code_count + 1, sizeof *numbers->code);
    numbers->code[numbers->code_count++] = (struct asc_site_range){first, last};
}

static int compare_ranges(const void *left, const void *right) {
    const struct asc_site_range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static void collect_code(struct asc_numbers *numbers, const struct image *image) {
    for (size_t i = 0; i < image->placement_count; i++) {
        const struct placement *placement = &image->placements[i];
        const struct mapping *mapping = &placement->mapping;
        /* Under READ_IMPLIES_EXEC, an unknown library's data would pass for code. */
        if (!mapping->writable || placement->object != NO_OBJECT)
            add_code(numbers, mapping->start + ASC_SYSCALL_INSTRUCTION_SIZE, mapping->end);
    }
    qsort(numbers->code, numbers->code_count, sizeof *numbers->code, compare_ranges);
}

void fallback_complete(struct image *image) {
    if (!image->fallback_cause)
        return;
    image->policy.grant_count = 0;
    image->policy.numbers = allocate(sizeof *image->policy.numbers);
    collect_numbers(image->policy.numbers, &image->sealed.table);
    collect_code(image->policy.numbers, image);
}

void fallback_add_site(struct image *image, uint64_t site) {
    add_code(image->policy.numbers, site, site);
}

bool fallback_covers(const struct image *ancestor, const struct image *image) {
    const struct asc_numbers *numbers = ancestor->policy.numbers;
    for (size_t i = 0; numbers && i < numbers->code_count; i++)
        for (size_t j = 0; j < image->placement_count; j++)
            if (image->placements[j].mapping.start < numbers->code[i].last &&
                image->placements[j].mapping.end >= numbers->code[i].first)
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
