/*
 * Enforces state rules. A hook can't wait for a sibling's call, so a call takes its moves before it
 * runs, and gives them back if it fails. ascd attaches `returned` only to calls that a running
 * policy tracks.
 */

VERIFIED_ONCE uint32_t step(uint64_t policy, struct asc_state *state, asc_move_set moves) {
    return state ? asc_step(&policy_at(policy)->table, state, moves) : 0;
}

VERIFIED_ONCE asc_move_set moves_of(uint64_t policy, uint64_t offset, uint32_t number) {
    const struct request *request = reach(offset);
    return asc_moves_of(&policy_at(policy)->table, number, request->accesses[0].caller,
                        request->accesses, request->count);
}

/* Returns ASC_ALLOWED or what is violated. A call with several hooks takes each move once. */
static __always_inline uint32_t claim(struct request *request, struct thread *thread,
                                      struct asc_lsm_process *process) {
    uint64_t policy = process->image.policy;
    struct asc_lsm_binding *own = binding_of(process, policy);
    if (!own)
        return ASC_ALLOWED;
    if (request->operation.family == ASC_FAMILY_OPEN) {
        thread->on_closing = moves_of(policy, offset_of(request), ASC_CLOSING);
        if (thread->on_closing && process->file_count >= ASC_LSM_FILES)
            return ASC_VIOLATES_FILES;
    }
    asc_move_set moves = moves_of(policy, offset_of(request), request->number) & ~thread->matched;
    if (!moves || !lock(process))
        return moves ? ASC_UNAVAILABLE : ASC_ALLOWED;
    struct asc_state *next = &request->event.state;
    bpf_probe_read_kernel(next, sizeof *next, &own->state);
    uint32_t violated = request->event.move = step(policy, next, moves);
    if (violated == ASC_NO_MOVE) {
        bpf_probe_read_kernel(&thread->before, sizeof *next, &own->state);
        bpf_probe_read_kernel(&thread->after, sizeof *next, next);
        bpf_probe_read_kernel(&own->state, sizeof *next, next);
        thread->matched |= moves;
    }
    unlock(process);
    return violated == ASC_NO_MOVE ? ASC_ALLOWED : ASC_VIOLATES_STATE;
}

struct settling {
    struct thread *thread;
    struct asc_lsm_process *process;
    struct asc_lsm_binding *own;
    struct {
        asc_move_set of_the_call; /* These moves go with the first file that the call has closed. */
        uint64_t files_left;
    } now;
};

/* Undoes a failed call's moves. A machine that a sibling has moved since stays where it is. */
static long give_back(uint32_t i, struct settling *call) {
    struct asc_state *state = &call->own->state;
    const struct asc_state *before = &call->thread->before, *after = &call->thread->after;
    uint64_t move = i % ASC_MAX_MOVES, machine = i % ASC_MAX_MACHINES;
    state->taken[move] -= after->taken[move] - before->taken[move];
    if (state->turns[machine] == after->turns[machine]) {
        state->current[machine] = before->current[machine];
        state->turns[machine] = before->turns[machine];
    }
    return ASC_NEXT;
}

/*
 * Takes a tracked file's closing moves if its descriptor no longer leads to it, whichever call
 * closed it.
 */
static long notice_closing(uint32_t i, struct settling *call) {
    struct asc_lsm_process *process = call->process;
    uint64_t at = --call->now.files_left, last = process->file_count - 1;
    if (at >= ASC_LSM_FILES || last >= ASC_LSM_FILES)
        return ASC_DONE;
    struct asc_lsm_file *file = &process->files[at];
    if ((uint32_t)(uint64_t)file_at(file->fd) == file->identity)
        return ASC_NEXT;
    struct asc_lsm_binding *binding = &process->bindings[file->binding];
    asc_move_set also = binding->policy == process->image.policy ? call->now.of_the_call : 0;
    step(binding->policy, &binding->state, file->moves | also);
    call->now.of_the_call &= ~also;
    *file = process->files[process->file_count = (uint32_t)last];
    return ASC_NEXT;
}

static int returned(uint32_t number, int64_t result) {
    struct thread *thread = confined(CURRENT);
    struct asc_lsm_process *process = process_of(thread);
    if (!process || !process->binding_count || !lock(process))
        return 0;
    struct settling call = {thread, process, binding_of(process, process->image.policy)};
    uint64_t count = process->file_count;
    if (call.own && !asc_has_succeeded(number, result))
        bpf_loop(thread->matched ? ASC_MAX_MOVES : 0, give_back, &call, 0);
    else if (call.own && number == ASC_NR_close)
        call.now.of_the_call = policy_at(call.own->policy)->on_any_close;
    else if (call.own && thread->on_closing && count < ASC_LSM_FILES)
        process->files[count++] = (struct asc_lsm_file){
            thread->on_closing, (uint32_t)thread->opened, (uint32_t)result, call.own->index};
    thread->matched = thread->on_closing = 0;

    call.now.files_left = process->file_count = (uint32_t)count;
    ASC_REPEAT(count, notice_closing, call, call.now);
    if (call.own && call.now.of_the_call)
        step(call.own->policy, &call.own->state, call.now.of_the_call);
    unlock(process);
    return 0;
}

#define OBSERVE(call)                                                                              \
    SEC("?fexit/__x64_sys_" #call) int BPF_PROG(after_##call, void *arguments, long result) {      \
        return returned(ASC_NR_##call, result);                                                    \
    }
ASC_OBSERVED(OBSERVE)
