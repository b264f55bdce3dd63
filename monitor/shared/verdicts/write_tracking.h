/*
 * This module tracks which bytes of each file the tree's processes have written, so that a failed
 * scan removes only those. It follows the writes, since an open descriptor doesn't prove a write.
 */
#pragma once

#include "shared/undo/written_range.h"
#include "tracer/tasks.h"

#define ANY_SERIAL UINT64_MAX

/* Records what a call that is about to run will write. */
void written_range_note_call(const struct task *task, const struct asc_call *call);

/*
 * Returns the range that a failed scan of the file, at this size, would remove. The next write
 * begins a new tail. `serial` gets a number that each write changes.
 */
struct written_range written_range_for_scan(int file, uint64_t size, uint64_t *serial);
/* Adds flagged bytes that had to stay in the file to the range of its next scan. */
void written_range_pass_on(int file, struct written_range written_range);
/* Forgets bytes that have passed or been removed, unless there has been a write since `serial`. */
void written_range_forget(int file, uint64_t serial);
