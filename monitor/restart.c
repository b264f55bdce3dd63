#include "restart.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <time.h>

#include "abi_x86_64.h"
#include "tracee.h"

/* The kernel's own code for "EINTR if a handler runs, and otherwise make the call again". */
#define ERESTARTNOHAND 514

#define NANOSECONDS 1000000000ull
#define MILLISECOND 1000000ull

/* A restart begins these calls' timeouts afresh. `expired` is how each says that time is up. */
static const struct wait {
    uint32_t number;
    unsigned timeout_argument;
    bool in_milliseconds; /* else it points to a timespec */
    int expired;
} waits[] = {
    {ASC_NR_epoll_wait, 3, true, 0},
    {ASC_NR_epoll_pwait, 3, true, 0},
    {ASC_NR_epoll_pwait2, 3, false, 0},
    {ASC_NR_io_getevents, 4, false, 0},
    {ASC_NR_rt_sigtimedwait, 2, false, -EAGAIN},
    {ASC_NR_semtimedop, 3, false, -EAGAIN},
};

static const struct wait *timed_wait(uint32_t number) {
    for (size_t i = 0; i < ASC_COUNT(waits); i++)
        if (waits[i].number == number)
            return &waits[i];
    return NULL;
}

/* In nanoseconds. False if the call waits for ever. */
static bool read_timeout(int tid, const struct wait *wait, const struct asc_call *call,
                         uint64_t *timeout) {
    uint64_t argument = call->arguments[wait->timeout_argument];
    if (wait->in_milliseconds) {
        *timeout = (uint32_t)argument * MILLISECOND;
        return (int32_t)argument >= 0;
    }
    uint64_t seconds = (uint64_t)ptrace(PTRACE_PEEKDATA, tid, argument, NULL);
    *timeout = seconds * NANOSECONDS + (uint64_t)ptrace(PTRACE_PEEKDATA, tid, argument + 8, NULL);
    return argument != 0 && seconds <= UINT32_MAX;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

void restart_on_signal(struct task *task, int signal) {
    struct call_state state;
    if (!tracee_read_state(task->tid, &state) || state.call.number == UINT32_MAX ||
        state.result != -EINTR || state.call.number == ASC_NR_close)
        return;
    /* Stopping a process gives the original EINTR too. */
    if (signal == SIGSTOP)
        return;

    const struct wait *wait = timed_wait(state.call.number);
    uint64_t timeout;
    if (wait && read_timeout(task->tid, wait, &state.call, &timeout)) {
        if (!task->restart.deadline)
            task->restart.deadline = now() + timeout;
        task->restart.site = state.call.site;
    }
    tracee_set_result(task->tid, -ERESTARTNOHAND);
}

/* Comes only while a deadline is kept: as the restarted call begins, and as it ends. */
void restart_on_call_stop(struct task *task) {
    struct call_state state;
    const struct wait *wait = NULL;
    if (tracee_read_state(task->tid, &state) && state.call.site == task->restart.site)
        wait = timed_wait(state.call.number);
    if (wait && state.result == -ENOSYS) /* what the result's register holds at entry */
        return;
    if (wait && state.result == -EINTR) {
        /* A steady stream of ignored signals must not put the timeout off for ever. */
        if (now() < task->restart.deadline)
            return;
        tracee_set_result(task->tid, wait->expired);
    }
    task->restart.deadline = 0;
}
