/* What the runtime, the tracer and ascd all know about a service copy. */
#pragma once

#include "core/table.h"
#include "cstring.h"

/* Returns NULL unless the table is that of a service copy. */
static inline const struct asc_service *asc_service_of(const struct asc_table *table) {
    const struct asc_header *header = table->header;
    /* A zero follows the record, as it follows each string. */
    const size_t size = sizeof(struct asc_service) + 1;
    if (!(header->flags & ASC_FLAG_SERVICE) || header->strings_size < size)
        return NULL;
    const size_t offset = header->strings_size - size;
    const struct asc_service *service = (const void *)(table->strings + offset);
    bool is_intact = offset % 8 == 0 && service->root < offset && service->program < offset;
    return is_intact ? service : NULL;
}

/*
 * Copies with one root and one meta-policy differ only in what their own code names. So an earlier
 * version's binding can stand in for a new one, and the process gains no right that it lacked.
 * Another program gets its own binding until the process `is_full`. States and checks always need
 * their own.
 */
static inline bool asc_stands_in(const struct asc_table *old, const struct asc_table *new,
                                 bool is_full) {
    const struct asc_service *bound = asc_service_of(old), *wanted = asc_service_of(new);
    if (!bound || !wanted || !asc_equal(bound->rules, wanted->rules, sizeof bound->rules) ||
        old->header->landlocked != new->header->landlocked || new->header->move_count ||
        new->header->check_count)
        return false;
    return is_full ||
           asc_same_string(old->strings + bound->program, new->strings + wanted->program);
}

/*
 * The code that redirects a service copy's execs. If the runtime can't write it, ASC_ADMIT's sixth
 * argument points to this, and the tracer writes it once it has admitted the copy.
 */
struct asc_exec_patch {
    uint64_t stub_address, jump_address;
    uint64_t stub[5], jump;
};
