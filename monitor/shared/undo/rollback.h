/* A rollback undoes a log's changes, newest first, and moves a flagged file to the quarantine. */
#pragma once

#include "flagged.h"

/*
 * Nothing is removed or reverted before the quarantine has a copy of it. A change that a full disk
 * keeps from being undone stays in the log.
 *
 * `tid` is a thread of the log's process, or zero if that has gone. `flagged_file` may be NULL.
 * `summary` gets what was done, and is empty if that is nothing. Returns true if the flagged file's
 * written range is no longer in the file.
 */
bool roll_back(struct undo_log *undo_log, int tid, const struct flagged_file *flagged_file,
               struct failure *summary);
