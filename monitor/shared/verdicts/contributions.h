/*
 * What the tree's processes have written to each file, so that a failed scan takes away only that.
 * A descriptor that could write a file says nothing about who has.
 */
#pragma once

#include "shared/undo/contribution.h"
#include "tracer/tasks.h"

#define ANY_SERIAL UINT64_MAX

/* For a call that is about to run. */
void contributions_note(const struct task *task, const struct asc_call *call);

/*
 * For the scan of a file of this size. The next write begins a new tail, and changes the number
 * that `serial` gets.
 */
struct contribution contribution_for_scan(int file, uint64_t size, uint64_t *serial);
/* For flagged bytes that had to stay. They count for the file's next scan again. */
void contribution_pass_on(int file, struct contribution contribution);
/* For bytes that have passed or have been taken away. It does nothing after a later write. */
void contribution_forget(int file, uint64_t serial);
