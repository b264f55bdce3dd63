/*
 * Keeps track of the confined threads and processes. Task storage would be simpler, but on Linux
 * 6.1 its lookup fails while another task on the same processor is inside one, and that would let a
 * call through.
 */

struct place {
    struct vfsmount *mount;
    struct dentry *dentry;
};

/* What one hook leaves for a later one of the same call. */
struct thread {
    uint64_t process;  /* ascd reads this field too. */
    struct place link; /* This is the last symlink that was followed. */
    uint32_t link_fd, distrusts_links;
    struct vfsmount *mount; /* The thread last asked to write to this mount. */
    const char *socket_path;
    int64_t verdict_on_peer;
    asc_move_set matched, on_closing;
    uint64_t opened; /* This is the address of the opened struct file. */
    struct asc_state before, after;
};

/*
 * ascd sets the sizes of these maps. A thread's key is its task's address, and a process's key is a
 * serial number.
 */
MAP(asc_threads, HASH, uint64_t, struct thread, 1, BPF_F_NO_PREALLOC);
MAP(asc_processes, HASH, uint64_t, struct asc_lsm_process, 1, BPF_F_NO_PREALLOC);

static const struct thread blank_thread;
static const struct asc_lsm_process blank_process;

/* This stands in for a thread that could not be allocated. It has no process, so its calls fail. */
static struct thread unallocated_thread = {.process = UINT64_MAX};

static struct asc_lsm_policy *policy_at(uint64_t offset) {
    return reach(offset & -8ull);
}

static const struct asc_header *header_of(uint64_t policy) {
    return ASC_AT(policy_at(policy)->table.header);
}

static struct thread *thread_of(const struct task_struct *task) {
    return bpf_map_lookup_elem(&asc_threads, &task);
}

static struct asc_lsm_process *process_of(const struct thread *thread) {
    return thread ? bpf_map_lookup_elem(&asc_processes, &thread->process) : NULL;
}

static struct asc_lsm_binding *binding_of(struct asc_lsm_process *process, uint64_t policy) {
    for (size_t i = 0; policy && i < ASC_LSM_BINDINGS; i++)
        if (process->bindings[i].policy == policy)
            return &process->bindings[i];
    return NULL;
}

static void count_user(uint64_t policy, int64_t change) {
    if (policy)
        __sync_fetch_and_add(&policy_at(policy)->users, change);
}

static void count_as_user(const struct asc_lsm_process *process, int64_t change) {
    count_user(process->image.policy, change);
    for (size_t i = 0; i < ASC_LSM_BINDINGS; i++)
        count_user(process->bindings[i].policy, change);
}

static struct thread *new_thread(const struct task_struct *task, uint64_t serial) {
    struct asc_lsm_process *process = bpf_map_lookup_elem(&asc_processes, &serial);
    bpf_map_update_elem(&asc_threads, &task, &blank_thread, BPF_NOEXIST);
    struct thread *thread = thread_of(task);
    if (thread && process) {
        thread->process = serial;
        __sync_fetch_and_add(&process->threads, 1);
    }
    return thread;
}

static struct asc_lsm_process *new_process(const struct task_struct *leader,
                                           const struct asc_lsm_process *model) {
    uint64_t serial = __sync_fetch_and_add(&memory.next_process, 1);
    bpf_map_update_elem(&asc_processes, &serial, model, BPF_NOEXIST);
    struct asc_lsm_process *process = bpf_map_lookup_elem(&asc_processes, &serial);
    if (!process)
        return NULL;
    process->threads = process->lock = 0;
    if (!new_thread(leader, serial)) {
        bpf_map_delete_elem(&asc_processes, &serial);
        return NULL;
    }
    count_as_user(process, 1);
    return process;
}

/* Other threads join at their first hook, so those that began before admission are bound too. */
static struct thread *own_thread(const struct task_struct *task) {
    struct thread *thread = thread_of(task);
    const struct thread *leader = thread ? NULL : thread_of(task->group_leader);
    return leader ? new_thread(task, leader->process) ?: &unallocated_thread : thread;
}

/* Makes the caller a confined process, unless it is one. Returns NULL if there is no room. */
static __always_inline struct asc_lsm_process *own_process(void) {
    if (!own_thread(CURRENT))
        new_process(CURRENT->group_leader, &blank_process);
    return process_of(own_thread(CURRENT));
}

/* Each admitted process has a seccomp filter, so most other processes pay only for this test. */
static __always_inline struct thread *confined(const struct task_struct *task) {
    return task->seccomp.mode ? own_thread(task) : NULL;
}

static __always_inline bool has_standing(uint64_t bits) {
    const struct asc_lsm_process *process = process_of(confined(CURRENT));
    return process && process->standing & bits;
}

static long try_lock(uint32_t step, struct asc_lsm_process **process) {
    return __sync_val_compare_and_swap(&(*process)->lock, 0, 1) ? ASC_NEXT : ASC_DONE;
}

/*
 * bpf_spin_lock allows no call while it is held, so this spins by itself. A hook that can't get the
 * lock fails its system call.
 */
static bool lock(struct asc_lsm_process *process) {
    enum { TRIES = 1 << 23 };
    return bpf_loop(TRIES - 1, try_lock, &process, 0) < TRIES - 1;
}

#define unlock(process) __sync_lock_test_and_set(&(process)->lock, 0)

static __always_inline int forget(const struct task_struct *task) {
    const struct thread *thread = thread_of(task);
    struct asc_lsm_process *process = process_of(thread);
    if (process && __sync_fetch_and_add(&process->threads, -1) == 1) {
        count_as_user(process, -1);
        bpf_map_delete_elem(&asc_processes, &thread->process);
    }
    if (thread)
        bpf_map_delete_elem(&asc_threads, &task);
    return 0;
}

/* A new program that nothing binds any longer is left alone, as in a login's session. */
SEC("lsm/bprm_committed_creds") int BPF_PROG(on_new_program) {
    struct asc_lsm_process *process = process_of(confined(CURRENT));
    if (!process)
        return 0;
    count_user(process->image.policy, -1);
    process->image.policy = process->image.placement_count = process->spawner = 0;
    process->standing &= ~(uint32_t)ASC_LACKS_KEY_UNTIL_EXEC;
    return process->standing ? 0 : forget(CURRENT);
}

SEC("lsm/task_free") int BPF_PROG(on_exit, struct task_struct *task) {
    return forget(task);
}
