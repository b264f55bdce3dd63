/* Decides which stopped tasks go on, and when. The tracer never waits for any one of them. */
#pragma once

#include "tasks.h"

/* Lets the task run, as soon as no sibling holds it. */
void schedule_resume(struct task *task, int signal);
/* Makes a running task stop soon. A call that this interrupts is continued. */
void schedule_interrupt(struct task *task);

/*
 * Keeps the task's siblings from changing its descriptors and working directory. Returns true once
 * they all stand still; until then, the task's call has to be deferred.
 */
bool schedule_hold_siblings(struct task *task);
void schedule_release_siblings(struct task *task);

/*
 * Queues a stopped task. If a hook has set its `is_blocked`, it waits behind its blocked siblings,
 * so that condition must end without their help.
 */
void schedule_defer(struct task *task);
/* Dequeues a task that has stopped again, or has gone, although it was never resumed. */
void schedule_forget(struct task *task);
/* Offers `try_call` each task that may be able to go on. It returns false to keep it queued. */
void schedule_run_deferred(bool (*try_call)(struct task *));

static inline bool schedule_is_held(const struct task *task) {
    return task->group->holder && task->group->holder != task;
}
