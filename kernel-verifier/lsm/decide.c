/* Sets up each hook's request, and takes it through the rules to a verdict. */

struct hook {
    struct thread *thread;           /* This is NULL if the process is not confined. */
    struct asc_lsm_process *process; /* Only a lack of memory leaves a thread without this. */
    struct request *request;         /* This is NULL if no rule applies to the call. */
    int error;                       /* The hook returns this if it has no request. */
};

/*
 * Starts a request if the thread's current call is in one of `families`, or if that is zero. A
 * stacked file system, such as overlayfs, works under credentials of its own, and gets no request.
 */
static __always_inline struct hook enter(uint32_t families) {
    struct hook hook = {confined(CURRENT)};
    if (!(hook.process = process_of(hook.thread)))
        return (struct hook){.error = hook.thread ? -ENOMEM : 0};
    uint32_t number = (uint32_t)REGISTERS->orig_ax, policy = hook.process->image.policy;
    uint32_t family = asc_operation_of(number)->family;
    bool is_tracked = policy && asc_has_number(header_of(policy)->tracked, number);
    if ((families && !(family & families)) || CURRENT->cred != CURRENT->real_cred ||
        !(family & hook.process->inspected || is_tracked))
        return hook;
    hook.request = begin_request(REGISTERS);
    hook.error = hook.request ? 0 : -ENOMEM;
    return hook;
}

// clang-format off
#define HOOK(hook, families) struct hook hook = enter(families); HELD claimed = hook.request
#define ENTER(hook, families) HOOK(hook, families); if (!hook.request) return hook.error
// clang-format on

static __always_inline uint64_t argument(const struct request *request, uint64_t position) {
    return position < 6 ? request->event.call.arguments[position] : UINT64_MAX;
}

static __always_inline struct asc_access_request *add_access(struct request *request,
                                                             uint32_t access) {
    uint64_t index = request->count++ % ASC_MAX_OPERANDS;
    request->subjects[index].spelled_at = NULL;
    request->accesses[index] = (struct asc_access_request){request->operation.family, access};
    return &request->accesses[index];
}

/* Only a constant needs the spelling, so it is read only after the resolved name has failed. */
static bool read_spelling(struct subject *subject, struct asc_access_request *wanted) {
    if (!subject->spelled_at || wanted->spelling)
        return false;
    wanted->spelling = (char *)offset_of(subject->spelling);
    if ((int64_t)subject->spelled_at < 0)
        return bpf_probe_read_kernel_str(subject->spelling, ASC_PAGE_SIZE, subject->spelled_at) > 0;
    return bpf_probe_read_user_str(subject->spelling, ASC_PAGE_SIZE, subject->spelled_at) > 0;
}

VERIFIED_ONCE uint32_t missing_for(uint64_t policy, uint64_t offset, uint64_t index) {
    const struct request *request = reach(offset);
    const struct asc_table *table = &policy_at(policy)->table;
    const struct asc_access_request *wanted = &request->accesses[index % 2];
    return request->count == 2 && (index == 0 || request->exchanges)
               ? asc_missing_to_move(table, wanted, &request->accesses[(index + 1) % 2])
               : asc_missing_access(table, wanted);
}

VERIFIED_ONCE uint32_t permit(uint64_t policy, uint64_t offset, uint64_t caller) {
    struct request *request = reach(offset);
    for (size_t i = 0; i < ASC_MAX_OPERANDS && i < request->count; i++) {
        struct asc_access_request *wanted = &request->accesses[i];
        wanted->caller = caller;
        uint32_t missing = missing_for(policy, offset, i);
        if (missing && read_spelling(&request->subjects[i], wanted))
            missing = missing_for(policy, offset, i);
        /* A name that couldn't be found might be one that a move is about. */
        if (wanted->name == UNNAMED && wanted->access &&
            wanted->family & header_of(policy)->inspected)
            return ASC_VIOLATES_UNNAMED;
        if (missing) {
            request->event.wanted = *wanted, request->event.wanted.access = missing;
            return missing & ASC_ACCESS_REACH ? ASC_VIOLATES_ADDRESS : ASC_VIOLATES_PATH;
        }
    }
    return ASC_ALLOWED;
}

static __always_inline int decide(struct hook *hook) {
    struct request *request = hook->request;
    struct asc_lsm_process *process = hook->process;
    uint32_t verdict = ASC_ALLOWED, own = process->image.policy;
    uint64_t caller =
        own && header_of(own)->flags & ASC_FLAG_CALLERS ? caller_of(process) : ASC_UNKNOWN_CALLER;
    for (size_t i = 0; !verdict && i < ASC_LSM_BINDINGS && i < process->binding_count; i++) {
        uint32_t policy = request->event.policy = process->bindings[i].policy;
        verdict = permit(policy, offset_of(request), policy == own ? caller : ASC_UNKNOWN_CALLER);
    }
    if (!verdict && own && header_of(own)->move_count) {
        request->accesses[0].caller = caller;
        verdict = claim(request, hook->thread, process);
        request->event.policy = own, request->event.wanted.caller = caller;
        request->event.wanted.name = request->count ? request->accesses[0].name : NULL;
    }
    if (verdict == ASC_ALLOWED || verdict == ASC_UNAVAILABLE)
        return verdict ? -EAGAIN : 0;

    bool kills = verdict == ASC_VIOLATES_STATE ||
                 header_of(request->event.policy)->flags & ASC_FLAG_KILL_DENIED;
    report(offset_of(request), verdict, kills ? ASC_KILLED : ASC_FAILED);
    if (kills)
        bpf_send_signal(SIGKILL);
    return -EACCES;
}

SEC("lsm/task_alloc") int BPF_PROG(on_fork, struct task_struct *task, uint64_t flags) {
    HOOK(hook, 0);
    if (hook.request)
        hook.request->number = flags & CLONE_THREAD ? ASC_NR_clone : ASC_NR_fork;
    int error = hook.request ? decide(&hook) : hook.error;
    if (error || !hook.process || flags & CLONE_THREAD)
        return error;
    /* The child of posix_spawn has a stack of its own, which doesn't lead to the program. */
    uint64_t spawner = flags & CLONE_VFORK ? caller_of(hook.process) : ASC_UNKNOWN_CALLER;
    if (!lock(hook.process))
        return -EAGAIN;
    struct asc_lsm_process *child = new_process(task, hook.process);
    unlock(hook.process);
    return child ? (child->spawner = spawner, 0) : -EAGAIN;
}
