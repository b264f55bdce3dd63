/* Implements forking.h for x86-64, with calls that it injects into the program and the clone. */
#include "forking.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "core/abi_x86_64.h"
#include "tracer/tracee.h"

/* Also sets errno, for the caller's message. */
static bool has_failed(int64_t result) {
    errno = (int)-result;
    return result < 0;
}

static bool install_translator(int tid, const struct epoch_settings *settings, bool reports_digests,
                               struct failure *failure) {
    struct injection clone;
    injection_begin(&clone, tid, settings->site);
    /* This must happen before the program goes on, or a pipe that it closes would stay open. */
    if (has_failed(injection_call(&clone, ASC_NR_close_range, 0, UINT32_MAX)))
        return fail(failure, "a clone can't close the program's descriptors: %m");
    if (has_failed(injection_call(&clone, ASC_NR_mmap, TRANSLATOR_BASE, TRANSLATOR_SIZE,
                                  PROT_READ | PROT_WRITE | PROT_EXEC,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
                                  UINT64_MAX)))
        return fail(failure, "a clone can't map its translator, which `ulimit -v`, `ulimit -d` and "
                             "MemoryDenyWriteExecute forbid: %m");

    struct user_regs_struct *registers = &clone.registers;
    struct start_parameters parameters = settings->parameters;
    parameters.fs_base = registers->fs_base;
    parameters.gs_base = registers->gs_base;
    parameters.reports_digests = reports_digests;
    registers->rip = parameters.entry;
    registers->orig_rax = UINT64_MAX;
    registers->eflags = 0;
    return (tracee_write_memory(tid, TRANSLATOR_BASE, settings->translator,
                                settings->translator_size) &&
            tracee_write_memory(tid, TRANSLATOR_BASE, &parameters, sizeof parameters) &&
            ptrace(PTRACE_SETREGS, tid, NULL, registers) == 0) ||
           fail(failure, "the translator can't be copied into a clone: %m");
}

/* A thread that is killed inside a fork reports no birth, but its registers name the child. */
static void end_unreported_child(int tid, uint64_t flags) {
    struct call_state state;
    SCOPED_FD process = process_open(tid);
    if (tracee_read_state(tid, &state) && state.call.number == ASC_NR_clone &&
        state.call.arguments[0] == flags && state.result > 0 && process_shares_our(process, "pid"))
        kill((int)state.result, SIGKILL);
}

/*
 * The clone has no exit signal, so the program's own waits don't see it. All its signals stay
 * blocked.
 */
struct clone fork_clone(struct injection *program, const struct epoch_settings *settings,
                        bool reports_digests, struct failure *failure) {
    int64_t result = injection_call(program, ASC_NR_clone, 0);
    struct clone clone = {
        .tid = program->child, .own_pid = (int)result, .is_too_late = result == -ESRCH};
    if (clone.is_too_late)
        end_unreported_child(program->tid, 0);
    else if (has_failed(result) || !clone.tid)
        fail(failure, "the program can't be forked, perhaps for `ulimit -u` or TasksMax: %m");
    else if (!await_stop(clone.tid))
        fail(failure, "a clone has been killed");
    else
        clone.is_ready = install_translator(clone.tid, settings, reports_digests, failure);
    return clone;
}

struct clone fork_snapshot(int tid, const struct epoch_settings *settings) {
    struct injection clone;
    injection_begin(&clone, tid, settings->site);
    int64_t result = injection_call(&clone, ASC_NR_clone, CLONE_PARENT);
    if (result == -ESRCH)
        end_unreported_child(tid, CLONE_PARENT);
    injection_end(&clone);
    bool is_ready = result > 0 && clone.child && await_stop(clone.child);
    return (struct clone){
        .tid = clone.child, .own_pid = (int)result, .is_ready = is_ready, .is_snapshot = true};
}
