/*
 * If a trap that we have asked for finds SIGSEGV blocked or ignored, the kernel unblocks it and
 * resets its action before we hear of it. So both are remembered, and put back.
 */
#pragma once

#include "core/check.h"

struct fault_handling {
    uint64_t mask, action[4];
};

/* At the entry of a call, and whenever the program's own code is about to run. */
void fault_handling_note_call(struct fault_handling *handling, int tid,
                              const struct asc_call *call);
void fault_handling_note_mask(struct fault_handling *handling, int tid);
void fault_handling_restore(const struct fault_handling *handling, int tid, uint64_t site);
