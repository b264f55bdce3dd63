/* Makes system calls in a stopped thread, and saves and restores its registers and signal mask. */
#include "injection.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/process.h"
#include "core/abi_x86_64.h"
#include "restart.h"
#include "tracee.h"

void injection_begin(struct injection *injection, int tid, uint64_t site) {
    *injection = (struct injection){.tid = tid, .site = site};
    ptrace(PTRACE_GETREGS, tid, NULL, &injection->registers);
    ptrace(PTRACE_GETSIGMASK, tid, sizeof injection->signal_mask, &injection->signal_mask);
    ptrace(PTRACE_SETSIGMASK, tid, sizeof injection->signal_mask, &(uint64_t){UINT64_MAX});
}

int await_stop(int tid) {
    siginfo_t stop = {0};
    if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)tid, &stop, WEXITED | WNOWAIT | __WALL)) < 0)
        return 0;
    if (stop.si_code != CLD_TRAPPED || stop.si_status >> 8 == PTRACE_EVENT_EXIT)
        return 0;
    waitid(P_PID, (id_t)tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
    return stop.si_status;
}

static bool is_at_exit_stop(int tid) {
    siginfo_t stop;
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) < 0 ||
           stop.si_code >> 8 == PTRACE_EVENT_EXIT;
}

/*
 * An injected call is not checked at its seccomp stop, and the program may have put other code at
 * the site. So the call that arrives must be the one that was meant.
 */
static bool is_the_call(const struct __ptrace_syscall_info *info, const struct asc_call *call) {
    return info->arch == ASC_NATIVE_ARCHITECTURE && info->entry.nr == call->number &&
           asc_equal(info->entry.args, call->arguments, sizeof call->arguments);
}

int64_t injection_make(struct injection *injection, struct asc_call call) {
    int tid = injection->tid;
    if (is_at_exit_stop(tid))
        return -ESRCH;
    call.site = injection->site;
    tracee_make_call(tid, &call);
    bool has_entered = false, has_passed_filter = false;
    for (int stop; ptrace(PTRACE_SYSCALL, tid, NULL, 0) == 0 && (stop = await_stop(tid));) {
        struct __ptrace_syscall_info info = {0};
        unsigned long id;
        if (stop == CALL_STOP)
            ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info);
        else if (stop >> 8 == PTRACE_EVENT_CLONE && ptrace(PTRACE_GETEVENTMSG, tid, NULL, &id) == 0)
            injection->child = (int)id;
        else if (stop == SIGSTOP)
            injection->was_told_to_stop = true;
        else if (stop < NSIG && stop != SIGSYS)
            return -EFAULT;
        if (info.op == PTRACE_SYSCALL_INFO_ENTRY && !is_the_call(&info, &call)) {
            tracee_answer(tid, -EFAULT);
            kill(tid, SIGKILL);
            return -EFAULT;
        }
        has_passed_filter |= stop >> 8 == PTRACE_EVENT_SECCOMP;
        /* A filter of the program's own has trapped it, which leaves the number as the result. */
        if (info.op == PTRACE_SYSCALL_INFO_EXIT && has_entered && !has_passed_filter &&
            info.exit.rval == call.number)
            return -EPERM;
        /* Job control can't be blocked, and makes a fork start over. */
        if (info.op == PTRACE_SYSCALL_INFO_EXIT && has_entered)
            return is_restart_code(info.exit.rval) ? injection_make(injection, call)
                                                   : info.exit.rval;
        has_entered |= info.op == PTRACE_SYSCALL_INFO_ENTRY;
    }
    return -ESRCH;
}

/* A SIGSTOP discards any earlier SIGCONT, so a pending SIGCONT came after it. */
static bool has_been_continued(int tid) {
    SCOPED_FD process = process_open(tid);
    return process_has_pending(process, SIGCONT);
}

void injection_end(struct injection *injection) {
    int tid = injection->tid;
    ptrace(PTRACE_SETREGS, tid, NULL, &injection->registers);
    ptrace(PTRACE_SETSIGMASK, tid, sizeof injection->signal_mask, &injection->signal_mask);
    if (injection->was_told_to_stop && !has_been_continued(tid))
        kill(tid, SIGSTOP);
}

void injection_end_at_return(struct injection *injection) {
    injection_end(injection);
    /* The kernel acts on such a code only on its way to a signal or a trap, which may be gone. */
    if (is_restart_code((int64_t)injection->registers.rax))
        ptrace(PTRACE_INTERRUPT, injection->tid, NULL, NULL);
}

void injection_interrupt_call(struct injection *injection, int tid, const struct asc_call *call) {
    injection_begin(injection, tid, call->site);
    tracee_answer(tid, 0);
}

void injection_resume_call(struct injection *injection, const struct asc_call *call) {
    int tid = injection->tid, stop = 0;
    if (is_at_exit_stop(tid))
        return;
    tracee_make_call(tid, call);
    while (ptrace(PTRACE_CONT, tid, NULL, 0) == 0 && (stop = await_stop(tid)) &&
           (stop == SIGSTOP || stop >> 8 == PTRACE_EVENT_STOP))
        injection->was_told_to_stop |= stop == SIGSTOP;

    struct asc_call request;
    uint32_t filter_data;
    if (tracee_read_request(tid, &request, &filter_data) && asc_equal(&request, call, sizeof *call))
        injection_end(injection);
    else if (stop) /* The program has put other code at the site. */
        kill(tid, SIGKILL);
}
