/*
 * The operations on a stopped thread that recording and replaying need, beyond those of tracee.h.
 */
#pragma once

#include <signal.h>

#include "record.h"

/* Returns the address of the auxiliary vector, or zero. The thread must be stopped at its exec. */
uint64_t machine_auxiliary_vector(int tid);

/*
 * These two ignore a page's protection. A read stops where the file or the mapping ends, and
 * returns the number of bytes that it got.
 */
size_t machine_read_up_to(int tid, uint64_t address, void *bytes, size_t size);
bool machine_force_write(int tid, uint64_t address, const void *bytes, size_t size);

/* Returns whether one of the thread's own instructions raised this signal. */
bool machine_has_faulted(const siginfo_t *information);
/* If the thread has trapped at rdtsc or rdtscp, returns that instruction's length, or else zero. */
unsigned machine_rdtsc_length(int tid, const siginfo_t *information);
/* Completes that instruction with `value` as the time stamp counter. */
void machine_emulate_rdtsc(int tid, unsigned length, uint64_t value);

/* A string that the tracer has put below a thread's stack, as an argument for a system call. */
struct stack_string {
    uint64_t address;
    size_t size;
    /* These are the overwritten bytes. A language runtime with small stacks may keep data there. */
    char *saved;
};

/* Returns the string's address in the thread. */
uint64_t machine_push_string(struct stack_string *stack_string, int tid, const char *text);
/* Restores the overwritten bytes. It does nothing if no string was pushed. */
void machine_pop_string(struct stack_string *stack_string, int tid);
