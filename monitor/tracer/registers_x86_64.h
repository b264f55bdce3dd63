/* Says which registers hold a system call's arguments on x86-64. */
#pragma once

#include <sys/user.h>

#include "core/check.h"

static inline void set_arguments(struct user_regs_struct *r, const struct asc_call *call) {
    const uint64_t *a = call->arguments;
    r->rdi = a[0];
    r->rsi = a[1];
    r->rdx = a[2];
    r->r10 = a[3];
    r->r8 = a[4];
    r->r9 = a[5];
}
