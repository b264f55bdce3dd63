/* Makes a replayed thread's registers, memory and signals follow the records. */
#include "replay_task.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "core/abi_x86_64.h"
#include "process_state.h"
#include "shared/capture/held_signals.h"
#include "shared/capture/outputs.h"
#include "tracer/tracee.h"

#define KEPT_MAP_FLAGS (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)
#define KEPT_CLONE_FLAGS                                                                           \
    (CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_VFORK | CLONE_THREAD |    \
     CLONE_SYSVSEM | CLONE_SETTLS | CLONE_CHILD_CLEARTID)

/* A trapped rdtsc counts as a fault too. */
static bool is_at_fault(const struct replay_task *replay_task) {
    return replay_task->captured.call.number >= FAULT_NUMBER;
}

void replay_task_call_again(struct replay_task *replay_task) {
    tracee_make_call(replay_task->task->tid, &replay_task->captured.call);
    replay_task->state = RUNNING;
    replay_task->hold = RELEASED;
}

void replay_task_release(struct replay_task *replay_task) {
    uint32_t number = replay_task->captured.call.number;
    /* No handler has run, so the kernel has started the recorded call again. */
    if (is_restart_code(replay_task->result) && number != ASC_NR_rt_sigreturn &&
        !is_at_fault(replay_task))
        return replay_task_call_again(replay_task);
    replay_task->state = RUNNING;
    replay_task->hold = RELEASED;
}

static void perform(struct replay_task *replay_task, const struct asc_call *call) {
    tracee_replace_call(replay_task->task->tid, call);
    replay_task->state = PERFORMING;
    replay_task->hold = RELEASED_UNTIL_RETURN;
}

bool replay_task_is_forking(const struct replay_task *replay_task) {
    uint32_t number = replay_task->captured.call.number;
    return number == ASC_NR_clone || number == ASC_NR_fork || number == ASC_NR_vfork;
}

bool replay_task_is_executing(const struct replay_task *replay_task) {
    uint32_t number = replay_task->captured.call.number;
    return number == ASC_NR_execve || number == ASC_NR_execveat;
}

bool replay_task_must_perform(const struct replay_task *replay_task, const struct record *result) {
    uint32_t number = replay_task->captured.call.number;
    enum role role = signature_of(number)->role;
    /* A successful fork or exec has a record of its own, which has been applied already. */
    bool makes_task = replay_task_is_forking(replay_task) || replay_task_is_executing(replay_task);
    return number == ASC_NR_rt_sigreturn || (role == REPEATED && !makes_task && result->value >= 0);
}

void replay_task_perform(struct replay_task *replay_task, const struct record *result) {
    struct asc_call call = replay_task->captured.call;
    const struct field *field = result ? next_field(result, NULL) : NULL;
    uint64_t *arguments = call.arguments;
    if (call.number == ASC_NR_mmap) {
        /*
         * Anonymous memory replaces the file. It is shared only if the program could write to the
         * file through it.
         */
        bool is_shared = arguments[3] & MAP_SHARED && arguments[2] & PROT_WRITE;
        arguments[3] = (arguments[3] & KEPT_MAP_FLAGS) | MAP_ANONYMOUS | MAP_NORESERVE |
                       (is_shared ? MAP_SHARED : MAP_PRIVATE);
        arguments[4] = UINT64_MAX;
        arguments[5] = 0;
    } else if (call.number == ASC_NR_chdir || call.number == ASC_NR_fchdir) {
        SCOPED_MEMORY char *directory = field ? text_in(field) : copy_string("");
        call.number = ASC_NR_chdir;
        arguments[0] =
            machine_push_string(&replay_task->stack_string, replay_task->task->tid, directory);
    }
    perform(replay_task, &call);
}

void replay_task_map_at(struct replay_task *replay_task, uint64_t address) {
    struct asc_call call = replay_task->captured.call;
    call.arguments[0] = address;
    perform(replay_task, &call);
    replay_task->state = IN_MMAP;
}

/*
 * The records answer the program's waits, so it never reaps a child. CLONE_PARENT leaves that to
 * the tracer.
 */
void replay_task_perform_clone(struct replay_task *replay_task) {
    struct asc_call call = replay_task->captured.call;
    uint64_t flags = call.number == ASC_NR_clone   ? call.arguments[0] & KEPT_CLONE_FLAGS
                     : call.number == ASC_NR_vfork ? CLONE_VM | CLONE_VFORK | SIGCHLD
                                                   : SIGCHLD;
    call.arguments[0] = flags | (flags & CLONE_THREAD ? 0 : CLONE_PARENT);
    call.arguments[1] = call.number == ASC_NR_clone ? call.arguments[1] : 0;
    call.number = ASC_NR_clone;
    perform(replay_task, &call);
}

void replay_task_perform_exec(struct replay_task *replay_task, const char *path) {
    struct asc_call call = replay_task->captured.call;
    if (call.number == ASC_NR_execveat)
        memmove(call.arguments, call.arguments + 1, 3 * sizeof *call.arguments);
    if (path)
        call.arguments[0] =
            machine_push_string(&replay_task->stack_string, replay_task->task->tid, path);
    call.number = ASC_NR_execve;
    perform(replay_task, &call);
}

/* Completes a call that the kernel has really run. Returns NULL, or the reason for a deviation. */
static const char *take_own_result(struct replay_task *replay_task, const struct record *record) {
    const struct asc_call *call = &replay_task->captured.call;
    int tid = replay_task->task->tid;
    struct call_state state;
    if (call->number == ASC_NR_rt_sigreturn || !tracee_read_state(tid, &state))
        return NULL;
    machine_pop_string(&replay_task->stack_string, tid);
    if (call->number == ASC_NR_mmap) {
        const struct field *content = next_field(record, NULL);
        replay_task->result = state.result;
        if (state.result < 0 || (content && (content->size > call->arguments[1] ||
                                             !machine_force_write(tid, (uint64_t)state.result,
                                                                  content->bytes, content->size))))
            return "the second has no room for the mapped file";
    }
    /* A new child must find the recorded id where the kernel would have stored its own. */
    if (call->number == ASC_NR_clone && !record->value && call->arguments[0] & CLONE_CHILD_SETTID)
        tracee_write_memory(tid, call->arguments[3], &replay_task->id, sizeof replay_task->id);
    tracee_finish_call(tid, call, replay_task->result);
    return NULL;
}

/*
 * A rewrite rule may let the two programs write different data. If the recorded write was complete,
 * the replayed one is complete too.
 */
static int64_t adjust_write_result(const struct replay_task *replay_task, int64_t result) {
    const struct field *data = stream_field(replay_task->captured.inputs.record);
    bool is_complete = data && data->kind == FIELD_DATA && replay_task->recorded_length >= 0 &&
                       (result == replay_task->recorded_length || result > data->size);
    return is_complete ? data->size : result;
}

/*
 * Limits on memory take effect outside the recorded calls, so the replayed process really gets
 * them.
 */
static void take_memory_limit(const struct replay_task *replay_task) {
    const struct asc_call *call = &replay_task->captured.call;
    const uint64_t *arguments = call->arguments + (call->number == ASC_NR_prlimit64);
    unsigned resource = (unsigned)arguments[0];
    struct rlimit limit;
    if ((call->number == ASC_NR_setrlimit ||
         (call->number == ASC_NR_prlimit64 && !(int)call->arguments[0])) &&
        !replay_task->result &&
        (resource == RLIMIT_STACK || resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
        tracee_read_memory(replay_task->task->tid, arguments[1], &limit, sizeof limit))
        prlimit(replay_task->task->tid, resource, &limit, NULL);
}

const char *replay_task_take_result(struct replay_task *replay_task, const struct record *record) {
    struct task *task = replay_task->task;
    const char *fault = NULL;
    replay_task->result = record->value;
    if (replay_task->state == PERFORMED) {
        fault = take_own_result(replay_task, record);
    } else if (is_at_fault(replay_task)) {
        if (replay_task->rdtsc_length)
            machine_emulate_rdtsc(task->tid, replay_task->rdtsc_length, (uint64_t)record->value);
    } else if (outputs_deliver(record, &replay_task->captured, task->tid,
                               &process_state_of(task)->tokens)) {
        replay_task->result = adjust_write_result(replay_task, record->value);
        tracee_answer(task->tid, replay_task->result);
        take_memory_limit(replay_task);
    } else {
        fault = "the second has no room for the result";
    }
    if (replay_task->captured.inputs.record)
        process_state_note_result(process_state_of(task), &replay_task->captured,
                                  replay_task->result);
    if (process_state_of(task)->maps < 0)
        close_descriptor(&replay_task->maps);
    replay_task->state = READY;
    return fault;
}

/* Returns the address of the signal mask that applies only during this call, or zero. */
static uint64_t mask_of(int tid, const struct asc_call *call) {
    uint64_t mask = 0;
    switch (call->number) {
    case ASC_NR_rt_sigsuspend:
        return call->arguments[0];
    case ASC_NR_ppoll:
        return call->arguments[3];
    case ASC_NR_epoll_pwait:
    case ASC_NR_epoll_pwait2:
        return call->arguments[4];
    case ASC_NR_pselect6:
        tracee_read_memory(tid, call->arguments[5], &mask, sizeof mask);
    }
    return mask;
}

void replay_task_send_signal(struct replay_task *replay_task, const struct record *record) {
    int tid = replay_task->task->tid;
    const struct asc_call *call = &replay_task->captured.call;
    memcpy(&replay_task->signal, find_field(record, 0)->bytes, sizeof replay_task->signal);
    replay_task->signal.si_signo = (int)record->number;
    void **value = &replay_task->signal.si_value.sival_ptr;
    if (replay_task->signal.si_code == SI_TIMER || replay_task->signal.si_code == SI_QUEUE)
        *value = (void *)tokens_translate(&process_state_of(replay_task->task)->tokens,
                                          (uint64_t)*value);
    send_signal(tid, replay_task->signal.si_signo);

    replay_task->signal_interrupts =
        replay_task->state == READY && call->number != ASC_NR_rt_sigreturn &&
        !is_at_fault(replay_task) &&
        (replay_task->result == -EINTR || is_restart_code(replay_task->result));
    uint64_t mask = replay_task->signal_interrupts ? mask_of(tid, call) : 0;
    /* Only the kernel can run a handler under one mask, and have it return to another. */
    if (mask)
        tracee_replace_call(tid, &(struct asc_call){.number = ASC_NR_rt_sigsuspend,
                                                    .arguments = {mask, sizeof mask}});
    if (replay_task->state == READY) {
        replay_task->state = RUNNING;
        replay_task->hold = RELEASED;
    } else if (replay_task->state == AT_RENDEZVOUS && !is_at_fault(replay_task)) {
        replay_task_call_again(replay_task);
    }
}

int replay_task_receive_signal(struct replay_task *replay_task, const siginfo_t *information) {
    int signal = information->si_signo;
    if (!is_our_signal(information) || signal != replay_task->signal.si_signo)
        return 0;
    ptrace(PTRACE_SETSIGINFO, replay_task->task->tid, NULL, &replay_task->signal);
    if (replay_task->signal_interrupts)
        tracee_replace_call(replay_task->task->tid, &replay_task->captured.call);
    replay_task->signal_interrupts = false;
    return signal;
}

void replay_task_read_maps(struct replay_task *replay_task, const struct asc_call *call) {
    char text[ASC_PAGE_SIZE];
    int tid = replay_task->task->tid;
    if (replay_task->maps < 0) {
        SCOPED_FD process = process_open(tid);
        replay_task->maps = mappings_open(process);
    }
    if (call->number == ASC_NR_lseek)
        return tracee_answer(
            tid, lseek(replay_task->maps, (off_t)call->arguments[1], (int)call->arguments[2]));
    ssize_t size = read(replay_task->maps, text,
                        call->arguments[2] < sizeof text ? call->arguments[2] : sizeof text);
    tracee_answer(tid, size >= 0 && machine_force_write(tid, call->arguments[1], text, (size_t)size)
                           ? size
                           : -EIO);
}
