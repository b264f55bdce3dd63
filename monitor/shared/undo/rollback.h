/* Undoes a log's changes, newest first, and takes a flagged file out of its place. */
#pragma once

#include "flagged.h"

/*
 * Nothing is removed or reverted before the quarantine has a copy of it. What a full disk keeps
 * from being undone stays in the log.
 *
 * `tid` is a thread of the log's process, or zero if that has gone. `suspect` may be NULL.
 * `account` gets what was done, and is empty if that is nothing. Returns whether the suspect's
 * contribution has left its file.
 */
bool roll_back(struct journal *journal, int tid, const struct suspect *suspect,
               struct failure *account);
