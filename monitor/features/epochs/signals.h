/*
 * A clone can't find the very instruction at which a signal came. So a handler waits for the
 * program's next call, and if none comes, or for a fault, the epoch ends right there.
 */
#pragma once

#include "epoch_state.h"

/* Returns the signal to deliver. */
int course_signalled(struct course *course, int signal);
/* At a call's entry. Returns whether some handler is to run first. */
bool course_release_signals(struct course *course);
/* Returns whether any still wait. */
bool course_mind_signals(struct course *course, uint64_t now);
