/*
 * Classifies the program's system calls for epoch replay, and adds the steps that let a clone do
 * without them.
 */
#pragma once

#include "epoch_state.h"

/* Returns why a process that makes this call can't be replayed, or NULL if it can. */
const char *obstacle_in(const struct epoch_state *epoch_state, const struct asc_call *call);
/* Does the same for what the libraries' constructors have done before admission. */
const char *obstacle_at_start(const struct task *task);
/* Returns whether this mprotect would make a shared mapping writable. */
bool opens_shared_memory(int tid, const struct asc_call *call);
/*
 * A call whose effect a clone wouldn't share must fail as on an older kernel. Returns that error,
 * or zero for any other call.
 */
int withheld_errno(const struct asc_call *call);
/*
 * Returns whether the call may block and has no effect, so that a signal can interrupt it at no
 * loss.
 */
bool may_wait(const struct asc_call *call);
/* Returns whether madvise drops the pages' content with this advice. */
bool discards_pages(uint64_t advice);

/*
 * Adds the inputs of a call at its entry. Returns whether a clone can replay the call. If it can't,
 * the call must run between two epochs.
 */
bool note_call(struct epoch_state *epoch_state, const struct asc_call *call);
/* Adds what that call has written, and how it has changed the address space. */
void note_result(struct epoch_state *epoch_state, int64_t result);
