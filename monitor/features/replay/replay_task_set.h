/* All of a follower's threads. One that has gone by surprise stays until a record asks for it. */
#pragma once

#include "replay_task.h"

struct puppet *troupe_add(struct task *task);
struct puppet *replay_task_of(const struct task *task);
void troupe_remove(struct puppet *puppet);
/* By its counterpart's id. */
struct puppet *troupe_find(uint32_t id);
bool troupe_has_sibling(const struct puppet *puppet);
/* Kills a process's threads, or leaves that to the exec of a `survivor`. */
void troupe_dismiss(uint64_t process, const struct puppet *survivor);
