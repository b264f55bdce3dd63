/* What a call means for a replay, and the steps that let a clone do without it. */
#pragma once

#include "epoch_state.h"

/* Why no process that makes it can be replayed, or NULL. */
const char *obstacle_in(const struct epoch_state *epoch_state, const struct asc_call *call);
const char *obstacle_at_start(const struct task *task);
bool opens_shared_memory(int tid, const struct asc_call *call);
/* The error of an older kernel, for a call whose effect a clone wouldn't share. Or zero. */
int withheld_with(const struct asc_call *call);
/* And has no effect, so that a signal can interrupt it at no loss. */
bool may_wait(const struct asc_call *call);
bool discards(uint64_t advice);

/* At its entry. Returns whether a clone can go through it. If not, a later fork takes it in. */
bool note_call(struct epoch_state *epoch_state, const struct asc_call *call);
void note_result(struct epoch_state *epoch_state, int64_t result);
