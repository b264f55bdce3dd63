/*
 * Pins a busy process and its tracer to one core. A ptrace stop costs several times less if both
 * share a core, but the scheduler wakes each on an idle one. The pinning lasts only as long as the
 * process makes a burst of system calls.
 */
#pragma once

#include "tracer/tasks.h"

/*
 * Chooses the core for a tracer that is about to be forked. `offset` counts allowed cores, from the
 * one that this process was on at the first call.
 */
void affinity_choose(unsigned offset);
void affinity_note_call(struct task *task, uint32_t number);
/* Unpins `group` if it is pinned. With NULL, unpins a process that has become quiet. */
void affinity_relax(const struct group *group);
/* Keeps a new process from inheriting its parent's pinning. */
void affinity_note_child(const struct task *child);
bool affinity_is_pinned(void);
