/*
 * Hides a side effect of the rdtsc and cpuid traps. If such a trap finds SIGSEGV blocked or
 * ignored, the kernel unblocks it and resets its action before the tracer hears of it. So the
 * tracer remembers both, and restores them.
 */
#pragma once

#include "core/check.h"

struct fault_handling {
    uint64_t mask;
    uint64_t action[4]; /* This is the kernel's struct sigaction, which starts with the handler. */
};

/* Call this at each system call's entry. */
void fault_handling_note_call(struct fault_handling *handling, int tid,
                              const struct asc_call *call);
/* Call this whenever the program's own code is about to run. */
void fault_handling_note_mask(struct fault_handling *handling, int tid);
/* Call this after a trap. `site` is where the thread can make an injected call. */
void fault_handling_restore(const struct fault_handling *handling, int tid, uint64_t site);
