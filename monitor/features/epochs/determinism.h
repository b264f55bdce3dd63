/*
 * Makes a process repeatable. What it could learn without a system call becomes a call or a trap,
 * which a script can hold.
 */
#pragma once

#include <signal.h>

#include "settings.h"
#include "tracer/injection.h"

/*
 * Redirects the vDSO, unregisters rseq and traps cpuid. Call it once for each image, since forks
 * inherit all that.
 */
bool determinism_set_up(int tid, struct epoch_settings *settings);
/*
 * Makes a few vector registers non-zero. Call it only at a function's entry, where they hold
 * nothing.
 */
void determinism_mark_vectors(int tid);
/* Returns whether the redirected vDSO makes calls with this number. */
bool determinism_has_stub(const struct asc_call *call);
/*
 * Turns the trap for rdtsc on or off, and returns whether that has worked. The trap survives an
 * exec, so it must be turned off before each.
 */
bool determinism_trap_rdtsc(struct injection *injection, bool traps);

/* If the thread has trapped at rdtsc or cpuid, completes that instruction and returns true. */
bool determinism_emulate_trap(int tid, const siginfo_t *information);
