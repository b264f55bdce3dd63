/*
 * All threads of a replayed program. A thread that ends unexpectedly stays in the set, so that the
 * next record for it can report the deviation.
 */
#pragma once

#include "replay_task.h"

struct replay_task *replay_task_set_add(struct task *task);
struct replay_task *replay_task_of(const struct task *task);
void replay_task_set_remove(struct replay_task *replay_task);
/*
 * Finds a thread by its id in the recorded run. Returns NULL if there is none, or if it has been
 * dismissed.
 */
struct replay_task *replay_task_set_find(uint32_t id);
bool replay_task_set_has_sibling(const struct replay_task *replay_task);
/*
 * Dismisses all threads of a process except `survivor`, whose exec will end them. If `survivor` is
 * NULL, they are killed.
 */
void replay_task_set_dismiss(uint64_t process, const struct replay_task *survivor);
