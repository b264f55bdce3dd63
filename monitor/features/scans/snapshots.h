/*
 * This module asks for the scans that a call needs, and takes the snapshots for them. Each scan_
 * function returns false if the queue has no room yet, and must then be called again later.
 */
#pragma once

#include "shared/verdicts/speculation.h"

/* These two return true if any check of the group runs when a file is opened, or closed. */
bool scans_opens(const struct group *group);
bool scans_closes(const struct group *group);
bool scans_have_room(const struct group *group);

/* Scans the files that the call is about to close or read. */
bool scan_before(struct task *task, const struct asc_call *call);
/* Scans all files that the last thread of a process leaves open or mapped. */
bool scan_at_end(struct task *task);
/* Scans a file that is open for reading, unless it is unchanged since its last scan. */
bool scan_input(struct task *task, int fd);

/* Returns the record of a descriptor, and creates an empty one if there is none. */
struct input *input_at(struct speculation *speculation, int fd);
bool input_is_current(const struct input *input, const struct file_status *now);
bool is_last_thread(const struct task *task);
