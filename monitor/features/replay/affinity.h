/*
 * A stop costs several times less if a thread and its tracer share a core, but the scheduler wakes
 * each on an idle one. So for as long as one process makes a burst of calls, both are pinned.
 */
#pragma once

#include "tracer/tasks.h"

/* Which of the allowed cores to take, counted from the one that this process is on. Before a fork.
 */
void placement_choose(unsigned offset);
void placement_note_call(struct task *task, uint32_t number);
/* Ends a burst that has ended, or with `group`, the one of that process. */
void placement_relax(const struct group *group);
void placement_note_birth(const struct task *child);
bool placement_is_pinned(void);
