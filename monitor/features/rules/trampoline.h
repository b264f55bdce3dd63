/*
 * The trampoline spares an open the stop at its return. The tracer changes the address to which the
 * kernel returns, and a few instructions there restore the registers from a record and jump back to
 * the site. If the result is an error that the tracer must see, they make the call again instead.
 *
 * No verdict depends on this code. A task that skips it only ends up with the wrong registers.
 */
#pragma once

/* These are the offsets in a record, which trampoline_code_x86_64.S reads too. */
#define RECORD_ARGUMENTS 8
#define RECORD_SITE 0
#define RECORD_NUMBER 56
#define RECORD_ERRORS 64
#define MAX_REPORTED_ERRORS 5

#ifndef __ASSEMBLER__
#include "core/check.h"

struct trampoline_record {
    struct asc_call call;                /* This is the call as the program made it. */
    int64_t errors[MAX_REPORTED_ERRORS]; /* These go back to the tracer. Zero stands for none. */
};

/* These are the addresses of the code and of one call's record, in the task. */
struct trampoline {
    uint64_t code, record;
};

/* The code is position-independent, and has no system call instruction. */
extern const char trampoline_code[], trampoline_code_end[];

/* At a seccomp stop, has `replacement` run instead, and return through the trampoline. */
void trampoline_enter(int tid, struct trampoline trampoline, const struct asc_call *replacement);

/*
 * Returns true if `call` is the trampoline's repetition of `original`, and then gives its cause. A
 * program can fake that, so nothing but a register that no open reads may differ between the two.
 */
bool trampoline_repeats(struct trampoline trampoline, const struct asc_call *original,
                        const struct asc_call *call, int64_t *result);

enum trampoline_progress {
    TRAMPOLINE_PASSED,    /* The program has got the result and gone on. */
    TRAMPOLINE_RETURNING, /* The thread is at the call's return, with `result`. */
    TRAMPOLINE_REPEATING, /* The thread is making the call again, because of `result`. */
};

/*
 * Finishes the trampoline's work at a stop other than a call's. Each signal makes such a stop, so
 * no handler ever sees the trampoline in the registers.
 */
enum trampoline_progress trampoline_leave(int tid, struct trampoline trampoline,
                                          const struct asc_call *call, int64_t *result);
#endif
