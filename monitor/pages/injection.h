/* Has a stopped thread make a few short calls for the tracer, and then go on as if it hadn't. */
#pragma once

#include <sys/user.h>

#include "common.h"

struct injection {
    int tid;
    uint64_t site;
    struct user_regs_struct registers;
    uint64_t signal_mask;
    bool was_told_to_stop;
};

/* `site` follows a system call instruction. At a seccomp stop, answer the call first. */
void injection_begin(struct injection *injection, int tid, uint64_t site);
/* Returns the kernel's result, or -ESRCH if the thread is ending. The loop then hears of that. */
int64_t injection_call(struct injection *injection, uint32_t number, uint64_t first,
                       uint64_t second);
void injection_end(struct injection *injection);
