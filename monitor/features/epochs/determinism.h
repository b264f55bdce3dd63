/* Turns what a program could learn without a call into calls and traps, which a script can hold. */
#pragma once

#include <signal.h>

#include "settings.h"
#include "tracer/injection.h"

/* Once for an image: the vDSO, rseq and cpuid. Its forks inherit all that. */
bool steady_process(int tid, struct replay *replay);
/* Puts a value in a few registers, so it is for a function's entry, where they hold nothing. */
void steady_vectors(int tid);
/* Is it one of the calls that the vDSO now makes? */
bool steady_has_stub(const struct asc_call *call);
/* This one outlasts an exec, so it is taken back before each. Returns whether it has worked. */
bool steady_trap_clock(struct injection *injection, bool traps);

/* Does for the thread what it has trapped at, if that was rdtsc or cpuid. */
bool steady_answer_trap(int tid, const siginfo_t *information);
