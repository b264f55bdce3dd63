/*
 * Delivers signals at points that a clone can find. A handler is delayed until the program's next
 * system call. If none comes, or the signal is a fault, the epoch ends on the spot.
 */
#pragma once

#include "epoch_state.h"

/* Returns the signal to deliver. */
int epoch_state_signalled(struct epoch_state *epoch_state, int signal);
/* Raises the held signals at a call's entry. Returns whether there were any. */
bool epoch_state_release_signals(struct epoch_state *epoch_state);
/*
 * Raises the signals that have waited too long for a call. Returns whether any are still held back.
 */
bool epoch_state_check_held_signals(struct epoch_state *epoch_state, uint64_t now);
