/* Names the registers of x86-64, and says which hold a system call's arguments. */
#pragma once

#include <sys/user.h>

#include "core/check.h"

/* This is the offset by which PTRACE_POKEUSER names a register. */
#define REGISTER(name) offsetof(struct user, regs.name)

static inline void set_arguments(struct user_regs_struct *r, const struct asc_call *call) {
    const uint64_t *a = call->arguments;
    r->rdi = a[0];
    r->rsi = a[1];
    r->rdx = a[2];
    r->r10 = a[3];
    r->r8 = a[4];
    r->r9 = a[5];
}
