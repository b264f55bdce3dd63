/*
 * Allocates tables in the LSM's memory, and attaches the return hooks that their state rules need.
 */
#include "policies.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "core/operation.h"

#define FOR_EACH_POLICY(policy, kernel)                                                            \
    for (struct asc_lsm_policy *policy = (kernel)->memory->policies;                               \
         policy < (kernel)->memory->policies + ASC_LSM_POLICIES; policy++)

static const struct observer {
    const char *program;
    uint32_t number;
} observers[] = {
#define OBSERVER(call) {.program = "after_" #call, .number = ASC_NR_##call},
    ASC_OBSERVED(OBSERVER)
#undef OBSERVER
};

static char *at(const struct kernel *kernel, uint64_t offset) {
    return (char *)kernel->memory + offset;
}

static uint32_t offset_of(const struct kernel *kernel, const struct asc_lsm_policy *policy) {
    return (uint32_t)((const char *)policy - at(kernel, 0));
}

static uint64_t start_of(const struct asc_lsm_policy *policy) {
    return (uint64_t)policy->table.seal;
}

static uint64_t size_of(const struct asc_lsm_policy *policy) {
    return start_of(policy) ? sizeof(struct asc_seal) + policy->table.sealed_size : 0;
}

/* The tickets are read first, because the kernel counts a process before it deletes its ticket. */
static bool is_needed(const struct kernel *kernel, const struct asc_lsm_policy *policy) {
    struct asc_lsm_image image;
    FOR_EACH_KEY (ticket, kernel->tickets)
        if (!bpf_map_lookup_elem(kernel->tickets, &ticket, &image) &&
            image.policy == offset_of(kernel, policy))
            return true;
    return __atomic_load_n(&policy->users, __ATOMIC_SEQ_CST) > 0;
}

static uint64_t find_room(const struct kernel *kernel, size_t size) {
    uint64_t start = offsetof(struct asc_lsm_memory, tables);
    for (uint64_t tried = 0; tried != start;) {
        tried = start;
        FOR_EACH_POLICY (policy, kernel)
            if (start < start_of(policy) + size_of(policy) && start_of(policy) < start + size)
                start = (start_of(policy) + size_of(policy) + 7) & ~7ull;
    }
    return start + size <= ASC_LSM_MEMORY_SIZE ? start : 0;
}

static int place(const struct kernel *kernel, const void *bytes, size_t size, uint32_t *found) {
    uint64_t start = find_room(kernel, size);
    FOR_EACH_POLICY (policy, kernel)
        if (start && !start_of(policy)) {
            memcpy(at(kernel, start), bytes, size);
            *found = offset_of(kernel, policy);
            struct asc_lsm_table table = {
                .policy = *found, .offset = (uint32_t)start, .size = (uint32_t)size};
            int error = kernel_run(kernel->check_table, &table, sizeof table);
            struct asc_table view;
            if (!error && policies_view(kernel, *found, &view))
                policy->on_any_close =
                    asc_moves_of(&view, ASC_NR_close, ASC_UNKNOWN_CALLER, NULL, 0);
            return error;
        }
    return ENOSPC;
}

uint32_t policies_find(const struct kernel *kernel, const void *bytes, size_t size) {
    FOR_EACH_POLICY (policy, kernel)
        if (size && size_of(policy) == size && !memcmp(at(kernel, start_of(policy)), bytes, size))
            return offset_of(kernel, policy);
    return 0;
}

int policies_add(const struct kernel *kernel, const void *bytes, size_t size, uint32_t *found) {
    if ((*found = policies_find(kernel, bytes, size)))
        return 0;
    int error = place(kernel, bytes, size, found);
    if (error != ENOSPC)
        return error;
    FOR_EACH_POLICY (policy, kernel)
        if (!is_needed(kernel, policy))
            policy->table.seal = NULL;
    return place(kernel, bytes, size, found);
}

static bool is_observed(const struct asc_table *table, uint32_t number) {
    /* An open gives a file its descriptor, and an exec may close it. */
    for (uint32_t i = 0; i < table->header->move_count; i++)
        if (table->moves[i].closes && table->move_clauses[i].kind != ASC_CLAUSE_ANYTHING &&
            asc_operation_of(number)->family & (ASC_FAMILY_OPEN | ASC_FAMILY_EXEC))
            return true;
    return asc_has_number(table->header->tracked, number);
}

bool policies_observe(const struct kernel *kernel, const struct asc_table *table) {
    for (size_t i = 0; i < ASC_COUNT(observers); i++)
        if (is_observed(table, observers[i].number) && !kernel_attach(kernel, observers[i].program))
            return false;
    return true;
}

void policies_stop_observing(const struct kernel *kernel) {
    bool is_kept[ASC_COUNT(observers)] = {0};
    FOR_EACH_POLICY (policy, kernel) {
        struct asc_table table;
        if (!start_of(policy))
            continue;
        asc_table_lay_out(&table, at(kernel, start_of(policy)), size_of(policy));
        if (table.header->move_count && is_needed(kernel, policy))
            for (size_t i = 0; i < ASC_COUNT(observers); i++)
                is_kept[i] |= is_observed(&table, observers[i].number);
    }
    for (size_t i = 0; i < ASC_COUNT(observers); i++)
        if (!is_kept[i])
            kernel_detach(kernel, observers[i].program);
}

bool policies_view(const struct kernel *kernel, uint32_t offset, struct asc_table *table) {
    const struct asc_lsm_policy *policy = (const void *)at(kernel, offset);
    if (!offset || !start_of(policy))
        return false;
    asc_table_lay_out(table, at(kernel, start_of(policy)), size_of(policy));
    return true;
}

size_t policies_count(const struct kernel *kernel) {
    size_t count = 0;
    FOR_EACH_POLICY (policy, kernel)
        count += policy->users > 0;
    return count;
}

uint64_t policies_users(const struct kernel *kernel) {
    uint64_t count = 0;
    FOR_EACH_POLICY (policy, kernel)
        count += (uint64_t)policy->users;
    return count;
}
