/* Has a stopped thread make a few short calls for the tracer, and then go on as if it hadn't. */
#pragma once

#include <sys/user.h>

#include "base/common.h"
#include "core/check.h"

struct injection {
    int tid;
    uint64_t site;
    struct user_regs_struct registers;
    uint64_t signal_mask;
    bool was_told_to_stop;
    /* The last injected fork made this child. The id is of the tracer's PID namespace. */
    int child;
};

/* `site` follows a system call instruction. At a seccomp stop, answer the call first. */
void injection_begin(struct injection *injection, int tid, uint64_t site);
/*
 * Returns the kernel's result, or -ESRCH if the thread is ending. The tracer's loop still gets that
 * exit.
 */
int64_t injection_make(struct injection *injection, struct asc_call call);
#define injection_call(injection, call_number, ...)                                                \
    injection_make(injection, (struct asc_call){.arguments = {__VA_ARGS__}, .number = call_number})
void injection_end(struct injection *injection);
/*
 * Ends an injection at a call's return. If a signal has interrupted that call, it is still
 * restarted.
 */
void injection_end_at_return(struct injection *injection);

/* These begin at the seccomp stop of `call` and end at it again, with no handler run in between. */
void injection_interrupt_call(struct injection *injection, int tid, const struct asc_call *call);
void injection_resume_call(struct injection *injection, const struct asc_call *call);

/*
 * Waits for a resumed thread's next stop, which the tracer's loop then doesn't see. Returns the
 * stop's code, or zero if the thread is ending.
 */
int await_stop(int tid);
