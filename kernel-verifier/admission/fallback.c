/* Builds the numbers-only policy of a stale or unsealed program. */
#include "fallback.h"

#include "core/abi_x86_64.h"
#include "equivalents.h"

void asc_fallback_begin(struct asc_layout *layout, const char *cause) {
    if (!layout->fallback_cause)
        layout->fallback_cause = asc_layout_copy_string(layout, cause);
}

static void collect_numbers(struct asc_numbers *numbers, const struct asc_table *table) {
    /* Audit mode lets each call run, so none may fail with ENOSYS. */
    numbers->any = table->header->flags & ASC_FLAG_AUDIT;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        numbers->any |= table->descriptors[i].number == ASC_ANY_NUMBER;
        asc_add_number(numbers->set, table->descriptors[i].number);
    }
    asc_add_equivalents(numbers, table->header);
}

/* Keeps the ranges sorted, as the filter's compiler expects. */
static void add_code(struct asc_layout *layout, uint64_t first, uint64_t last) {
    struct asc_numbers *numbers = layout->policy.numbers;
    size_t at = numbers->code_count++;
    numbers->code = layout->heap->resize(numbers->code, numbers->code_count, sizeof *numbers->code);
    for (; at > 0 && numbers->code[at - 1].first > first; at--)
        numbers->code[at] = numbers->code[at - 1];
    numbers->code[at] = (struct asc_site_range){first, last};
}

void asc_fallback_complete(struct asc_layout *layout) {
    if (!layout->fallback_cause)
        return;
    layout->policy.grant_count = 0;
    layout->policy.numbers = layout->heap->resize(NULL, 1, sizeof *layout->policy.numbers);
    *layout->policy.numbers = (struct asc_numbers){0};
    collect_numbers(layout->policy.numbers, &layout->table);
    for (size_t i = 0; i < layout->placement_count; i++) {
        const struct asc_placement *placement = &layout->placements[i];
        const struct asc_mapping *mapping = &placement->mapping;
        /* Under READ_IMPLIES_EXEC, an unknown library's data would pass for code. */
        if (!mapping->writable || placement->object != ASC_NO_OBJECT)
            add_code(layout, mapping->start + ASC_SYSCALL_INSTRUCTION_SIZE, mapping->end);
    }
}

void asc_fallback_add_site(struct asc_layout *layout, uint64_t site) {
    add_code(layout, site, site);
}

bool asc_fallback_covers(const struct asc_layout *ancestor, const struct asc_layout *layout) {
    const struct asc_numbers *numbers = ancestor->policy.numbers;
    for (size_t i = 0; numbers && i < numbers->code_count; i++)
        for (size_t j = 0; j < layout->placement_count; j++)
            if (layout->placements[j].mapping.start < numbers->code[i].last &&
                layout->placements[j].mapping.end >= numbers->code[i].first)
                return true;
    return false;
}
