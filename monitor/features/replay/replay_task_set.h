/* All of a follower's threads. One that has gone by surprise stays until a record asks for it. */
#pragma once

#include "replay_task.h"

struct replay_task *replay_task_set_add(struct task *task);
struct replay_task *replay_task_of(const struct task *task);
void replay_task_set_remove(struct replay_task *replay_task);
/* By its counterpart's id. */
struct replay_task *replay_task_set_find(uint32_t id);
bool replay_task_set_has_sibling(const struct replay_task *replay_task);
/* Kills a process's threads, or leaves that to the exec of a `survivor`. */
void replay_task_set_dismiss(uint64_t process, const struct replay_task *survivor);
