#include "replay_task.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "core/abi_x86_64.h"
#include "shared/capture/held_signals.h"
#include "shared/capture/outputs.h"
#include "tracer/tracee.h"
#include "view.h"

#define KEPT_MAP_FLAGS (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)
#define KEPT_CLONE_FLAGS                                                                           \
    (CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_VFORK | CLONE_THREAD |    \
     CLONE_SYSVSEM | CLONE_SETTLS | CLONE_CHILD_CLEARTID)

static bool is_at_fault(const struct puppet *puppet) {
    return puppet->transcript.call.number >= FAULT_NUMBER;
}

void puppet_call_again(struct puppet *puppet) {
    tracee_make_call(puppet->task->tid, &puppet->transcript.call);
    puppet->state = ON_ITS_WAY, puppet->leave = MAY_GO;
}

void puppet_let_go(struct puppet *puppet) {
    uint32_t number = puppet->transcript.call.number;
    /* No handler has run, so the kernel has started the recorded call again. */
    if (is_restart_code(puppet->result) && number != ASC_NR_rt_sigreturn && !is_at_fault(puppet))
        return puppet_call_again(puppet);
    puppet->state = ON_ITS_WAY, puppet->leave = MAY_GO;
}

static void perform(struct puppet *puppet, const struct asc_call *call) {
    tracee_replace_call(puppet->task->tid, call);
    puppet->state = PERFORMING, puppet->leave = MAY_GO_AND_RETURN;
}

bool puppet_is_forking(const struct puppet *puppet) {
    uint32_t number = puppet->transcript.call.number;
    return number == ASC_NR_clone || number == ASC_NR_fork || number == ASC_NR_vfork;
}

bool puppet_is_executing(const struct puppet *puppet) {
    uint32_t number = puppet->transcript.call.number;
    return number == ASC_NR_execve || number == ASC_NR_execveat;
}

bool puppet_must_perform(const struct puppet *puppet, const struct record *result) {
    uint32_t number = puppet->transcript.call.number;
    enum role role = signature_of(number)->role;
    /* Any birth or exec has had a record of its own. */
    bool makes_task = puppet_is_forking(puppet) || puppet_is_executing(puppet);
    return number == ASC_NR_rt_sigreturn || (role == REPEATED && !makes_task && result->value >= 0);
}

void puppet_perform(struct puppet *puppet, const struct record *result) {
    struct asc_call call = puppet->transcript.call;
    const struct field *field = result ? next_field(result, NULL) : NULL;
    uint64_t *arguments = call.arguments;
    if (call.number == ASC_NR_mmap) {
        /* Memory stands in for the file. A fork shares it if it would have shared that. */
        bool is_shared = arguments[3] & MAP_SHARED && arguments[2] & PROT_WRITE;
        arguments[3] = (arguments[3] & KEPT_MAP_FLAGS) | MAP_ANONYMOUS | MAP_NORESERVE |
                       (is_shared ? MAP_SHARED : MAP_PRIVATE);
        arguments[4] = UINT64_MAX, arguments[5] = 0;
    } else if (call.number == ASC_NR_chdir || call.number == ASC_NR_fchdir) {
        SCOPED_MEMORY char *folder = field ? text_in(field) : copy_string("");
        call.number = ASC_NR_chdir;
        arguments[0] = machine_lend(&puppet->loan, puppet->task->tid, folder);
    }
    perform(puppet, &call);
}

void puppet_map_at(struct puppet *puppet, uint64_t address) {
    struct asc_call call = puppet->transcript.call;
    call.arguments[0] = address;
    perform(puppet, &call);
    puppet->state = MAPPING_THERE;
}

/* Its waits are answered from the records, so its children become ours, for us to reap. */
void puppet_perform_birth(struct puppet *puppet) {
    struct asc_call call = puppet->transcript.call;
    uint64_t flags = call.number == ASC_NR_clone   ? call.arguments[0] & KEPT_CLONE_FLAGS
                     : call.number == ASC_NR_vfork ? CLONE_VM | CLONE_VFORK | SIGCHLD
                                                   : SIGCHLD;
    call.arguments[0] = flags | (flags & CLONE_THREAD ? 0 : CLONE_PARENT);
    call.arguments[1] = call.number == ASC_NR_clone ? call.arguments[1] : 0;
    call.number = ASC_NR_clone;
    perform(puppet, &call);
}

void puppet_perform_exec(struct puppet *puppet, const char *path) {
    struct asc_call call = puppet->transcript.call;
    if (call.number == ASC_NR_execveat)
        memmove(call.arguments, call.arguments + 1, 3 * sizeof *call.arguments);
    if (path)
        call.arguments[0] = machine_lend(&puppet->loan, puppet->task->tid, path);
    call.number = ASC_NR_execve;
    perform(puppet, &call);
}

static const char *take_own_result(struct puppet *puppet, const struct record *record) {
    const struct asc_call *call = &puppet->transcript.call;
    int tid = puppet->task->tid;
    struct call_state state;
    if (call->number == ASC_NR_rt_sigreturn || !tracee_read_state(tid, &state))
        return NULL;
    machine_repay(&puppet->loan, tid);
    if (call->number == ASC_NR_mmap) {
        const struct field *content = next_field(record, NULL);
        if ((puppet->result = state.result) < 0 ||
            (content &&
             (content->size > call->arguments[1] ||
              !machine_fill(tid, (uint64_t)state.result, content->bytes, content->size))))
            return "the second has no room for the mapped file";
    }
    /* A new child learns its id, too. */
    if (call->number == ASC_NR_clone && !record->value && call->arguments[0] & CLONE_CHILD_SETTID)
        tracee_write_memory(tid, call->arguments[3], &puppet->id, sizeof puppet->id);
    tracee_finish_call(tid, call, puppet->result);
    return NULL;
}

/* If a rule has let their data differ, a complete write is a complete one here too. */
static int64_t in_own_terms(const struct puppet *puppet, int64_t result) {
    const struct field *data = stream_field(puppet->transcript.inputs.record);
    bool is_complete = data && data->kind == FIELD_DATA && puppet->recorded_length >= 0 &&
                       (result == puppet->recorded_length || result > data->size);
    return is_complete ? data->size : result;
}

/* These limits act without a call. */
static void take_memory_limit(const struct puppet *puppet) {
    const struct asc_call *call = &puppet->transcript.call;
    const uint64_t *arguments = call->arguments + (call->number == ASC_NR_prlimit64);
    unsigned resource = (unsigned)arguments[0];
    struct rlimit limit;
    if ((call->number == ASC_NR_setrlimit ||
         (call->number == ASC_NR_prlimit64 && !(int)call->arguments[0])) &&
        !puppet->result &&
        (resource == RLIMIT_STACK || resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
        tracee_read_memory(puppet->task->tid, arguments[1], &limit, sizeof limit))
        prlimit(puppet->task->tid, resource, &limit, NULL);
}

const char *puppet_take_result(struct puppet *puppet, const struct record *record) {
    struct task *task = puppet->task;
    const char *fault = NULL;
    puppet->result = record->value;
    if (puppet->state == PERFORMED) {
        fault = take_own_result(puppet, record);
    } else if (is_at_fault(puppet)) {
        if (puppet->clock_length)
            machine_give_clock(task->tid, puppet->clock_length, (uint64_t)record->value);
    } else if (outputs_deliver(record, &puppet->transcript, task->tid, &view_of(task)->tokens)) {
        tracee_answer(task->tid, puppet->result = in_own_terms(puppet, record->value));
        take_memory_limit(puppet);
    } else {
        fault = "the second has no room for the result";
    }
    if (puppet->transcript.inputs.record)
        view_note_result(view_of(task), &puppet->transcript, puppet->result);
    if (view_of(task)->maps < 0)
        close_descriptor(&puppet->maps);
    puppet->state = READY;
    return fault;
}

/* The signal mask that holds during the call alone, or zero. */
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

void puppet_send_signal(struct puppet *puppet, const struct record *record) {
    int tid = puppet->task->tid;
    const struct asc_call *call = &puppet->transcript.call;
    memcpy(&puppet->signal, find_field(record, 0)->bytes, sizeof puppet->signal);
    puppet->signal.si_signo = (int)record->number;
    void **value = &puppet->signal.si_value.sival_ptr;
    if (puppet->signal.si_code == SI_TIMER || puppet->signal.si_code == SI_QUEUE)
        *value = (void *)tokens_translate(&view_of(puppet->task)->tokens, (uint64_t)*value);
    send_signal(tid, puppet->signal.si_signo);

    puppet->signal_interrupts = puppet->state == READY && call->number != ASC_NR_rt_sigreturn &&
                                !is_at_fault(puppet) &&
                                (puppet->result == -EINTR || is_restart_code(puppet->result));
    uint64_t mask = puppet->signal_interrupts ? mask_of(tid, call) : 0;
    /* Only the kernel can run a handler under one mask, and have it return to another. */
    if (mask)
        tracee_replace_call(tid, &(struct asc_call){.number = ASC_NR_rt_sigsuspend,
                                                    .arguments = {mask, sizeof mask}});
    if (puppet->state == READY)
        puppet->state = ON_ITS_WAY, puppet->leave = MAY_GO;
    else if (puppet->state == AT_A_CALL && !is_at_fault(puppet))
        puppet_call_again(puppet);
}

int puppet_receive_signal(struct puppet *puppet, const siginfo_t *information) {
    int signal = information->si_signo;
    if (!is_our_signal(information) || signal != puppet->signal.si_signo)
        return 0;
    ptrace(PTRACE_SETSIGINFO, puppet->task->tid, NULL, &puppet->signal);
    if (puppet->signal_interrupts)
        tracee_replace_call(puppet->task->tid, &puppet->transcript.call);
    puppet->signal_interrupts = false;
    return signal;
}

void puppet_read_maps(struct puppet *puppet, const struct asc_call *call) {
    char text[ASC_PAGE_SIZE];
    int tid = puppet->task->tid;
    if (puppet->maps < 0) {
        SCOPED_FD process = process_open(tid);
        puppet->maps = mappings_open(process);
    }
    if (call->number == ASC_NR_lseek)
        return tracee_answer(
            tid, lseek(puppet->maps, (off_t)call->arguments[1], (int)call->arguments[2]));
    ssize_t size = read(puppet->maps, text,
                        call->arguments[2] < sizeof text ? call->arguments[2] : sizeof text);
    tracee_answer(
        tid, size >= 0 && machine_fill(tid, call->arguments[1], text, (size_t)size) ? size : -EIO);
}
