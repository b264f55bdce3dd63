/* ascd's handles on the LSM. All of the LSM is pinned, so it goes on without the daemon. */
#pragma once

#include "base/common.h"
#include "layouts.h"

struct kernel {
    char directory[128]; /* The pins lie here. */
    int home;            /* This stays locked for as long as this ascd runs. */
    unsigned layout;
    struct asc_lsm_memory *memory;
    struct ring_buffer *ring; /* events.c reads the events through this. */
    int key, tickets, threads, processes, events, vouched; /* These are maps. */
    int check_table, identify, preemption;                 /* ascd runs these programs itself. */
    struct kernel *older; /* This LSM is from another version of asc, and still has processes. */
};

bool kernel_can_pin(struct failure *failure);
/*
 * Opens this version's LSM for the store, or loads it with room for `capacity` processes. Also
 * opens the older ones.
 */
bool kernel_open(struct kernel *kernel, const char *store, uint32_t capacity,
                 struct failure *failure);
bool kernel_unload(const char *store, struct failure *failure);
/* Does the LSM have neither a process nor a ticket? An older one then never gains either again. */
bool kernel_is_idle(const struct kernel *kernel);
/* Takes an older LSM out of the kernel, and frees `older`. */
void kernel_remove(struct kernel *older);

/*
 * `name` names a BPF program. One that was not loaded, because this kernel lacks its hook, counts
 * as attached.
 */
bool kernel_attach(const struct kernel *kernel, const char *name);
void kernel_detach(const struct kernel *kernel, const char *name);
bool kernel_is_attached(const struct kernel *kernel, const char *name);

/* Runs a BPF program, and returns zero or an errno value. */
int kernel_run(int program, void *context, size_t size);
bool kernel_set_key(const struct kernel *kernel, const uint8_t key[ASC_KEY_SIZE]);
/* Returns how this LSM knows one of ascd's open files. */
struct asc_lsm_identity kernel_identify(const struct kernel *kernel, int fd);
/* Makes this the file that hardened programs can't open. It may be -1. */
void kernel_guard_key(const struct kernel *kernel, int file);

/*
 * Where a hook on a call's return can be preempted, the kernel skips it for other tasks on that
 * processor meanwhile. State rules can't allow that.
 */
bool kernel_sees_each_return(const struct kernel *kernel);

/* Takes the lock under which the policies are changed or read. Close the result to release it. */
int kernel_lock(const struct kernel *kernel, int operation);

/* Iterates over a map whose keys are 64 bits wide. The body may delete `key`. */
#define FOR_EACH_KEY(key, map)                                                                     \
    for (uint64_t key, next_ = 0, more_ = !bpf_map_get_next_key(map, NULL, &next_);                \
         more_ && (key = next_, more_ = !bpf_map_get_next_key(map, &key, &next_), true);)

size_t kernel_count(int map);
bool kernel_has_room(const struct kernel *kernel);
