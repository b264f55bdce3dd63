/* The LSM as ascd holds it. All of it is pinned, so it goes on without the daemon. */
#pragma once

#include "base/common.h"
#include "lsm/memory.h"

struct kernel {
    char folder[128]; /* of the pins */
    int home;         /* locked for as long as this ascd runs */
    struct asc_lsm_memory *memory;
    int key, tickets, threads, processes, events, vouched; /* maps */
    int check_table, identify, preemption;                 /* programs that ascd runs */
};

/* Takes up the LSM that this store has, or loads it with room for `capacity` processes. */
bool kernel_open(struct kernel *kernel, const char *store, uint32_t capacity,
                 struct failure *failure);
bool kernel_unload(const char *store, struct failure *failure);

/* `name` is a program's. One that this kernel has no place for counts as attached. */
bool kernel_attach(const struct kernel *kernel, const char *name);
void kernel_detach(const struct kernel *kernel, const char *name);
bool kernel_is_attached(const struct kernel *kernel, const char *name);

/* Returns the program's errno value. */
int kernel_run(int program, void *context, size_t size);
bool kernel_set_key(const struct kernel *kernel, const uint8_t key[ASC_KEY_SIZE]);

/*
 * Where a hook on a call's return can be preempted, the kernel skips it for other tasks on that
 * processor meanwhile. State rules can't allow that.
 */
bool kernel_sees_each_return(const struct kernel *kernel);

/* Held while the policies change or are read. Close the result to let go. */
int kernel_lock(const struct kernel *kernel, int operation);

/* Over a map whose keys are 64 bits wide. `key` may be deleted on the way. */
#define FOR_EACH_KEY(key, map)                                                                     \
    for (uint64_t key, next_ = 0, more_ = !bpf_map_get_next_key(map, NULL, &next_);                \
         more_ && (key = next_, more_ = !bpf_map_get_next_key(map, &key, &next_), true);)

size_t kernel_count(int map);
