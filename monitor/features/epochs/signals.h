/*
 * A clone can't find the very instruction at which a signal came. So a handler waits for the
 * program's next call, and if none comes, or for a fault, the epoch ends right there.
 */
#pragma once

#include "epoch_state.h"

/* Returns the signal to deliver. */
int epoch_state_signalled(struct epoch_state *epoch_state, int signal);
/* At a call's entry. Returns whether some handler is to run first. */
bool epoch_state_release_signals(struct epoch_state *epoch_state);
/* Returns whether any still wait. */
bool epoch_state_mind_signals(struct epoch_state *epoch_state, uint64_t now);
