/* Finds a process in the LSMs' maps, and compares its bindings with a new table. */
#include "bindings.h"

#include <bpf/bpf.h>
#include <sys/file.h>

#include "admission/service.h"
#include "core/interception.h"
#include "policies.h"

/* Only the present LSM can tell a process's task, but all of them know a thread by that address. */
static bool find_serial(const struct kernel *kernel, uint64_t task, uint64_t *serial) {
    uint64_t thread[ASC_PAGE_SIZE / sizeof(uint64_t)];
    if (bpf_map_lookup_elem(kernel->threads, &task, thread) < 0)
        return false;
    *serial = thread[0];
    return true;
}

static bool holds(const struct kernel *kernel, const struct asc_table *table) {
    SCOPED_FD lock = kernel_lock(kernel, LOCK_SH);
    return policies_find(kernel, table->seal, sizeof *table->seal + table->sealed_size);
}

const struct kernel *lsm_for(const struct daemon *daemon, int process,
                             const struct asc_table *table) {
    uint64_t task = kernel_identify(&daemon->kernel, process).task, serial;
    for (const struct kernel *older = daemon->kernel.older; older; older = older->older)
        if (asc_has_deep_rules(table->header) && find_serial(older, task, &serial) &&
            holds(older, table))
            return older;
    return &daemon->kernel;
}

bool find_record(const struct kernel *kernel, int process, struct asc_lsm_process *record) {
    uint64_t serial;
    return kernel->layout == LAYOUT &&
           find_serial(kernel, kernel_identify(kernel, process).task, &serial) &&
           bpf_map_lookup_elem(kernel->processes, &serial, record) == 0;
}

bool has_stand_in(const struct kernel *kernel, const struct asc_lsm_process *record,
                  const struct asc_table *table) {
    bool is_full = record->binding_count == ASC_LSM_BINDINGS;
    for (uint32_t i = 0; i < record->binding_count; i++) {
        struct asc_table bound;
        if (policies_view(kernel, record->bindings[i].policy, &bound) &&
            asc_stands_in(&bound, table, is_full))
            return true;
    }
    return false;
}
