#include "schedule.h"

#include <sys/ptrace.h>

/*
 * A deferred task with no known condition is polled: it is offered again after each event. The
 * others queue in their group, where only the first is looked at. An event thus costs the same
 * however many threads are blocked.
 */
static struct task_queue polled = TAILQ_HEAD_INITIALIZER(polled);
static TAILQ_HEAD(, group) blocked_groups = TAILQ_HEAD_INITIALIZER(blocked_groups);

void schedule_resume(struct task *task, int signal) {
    task->activity = schedule_is_held(task) ? TASK_PARKED : TASK_RUNNING;
    task->parked_signal = signal;
    task->is_blocked = NULL;
    if (task->activity == TASK_RUNNING)
        ptrace(task->restart.active || task->awaits_return ? PTRACE_SYSCALL : PTRACE_CONT,
               task->tid, NULL, signal);
}

bool schedule_hold_siblings(struct task *task) {
    bool is_new = task->group->holder != task, all_still = true;
    task->group->holder = task;
    for (struct task *sibling = task->group->members; sibling; sibling = sibling->next_member) {
        if (sibling == task || sibling->activity != TASK_RUNNING || sibling->is_in_vfork)
            continue;
        if (!is_new)
            return false;
        all_still = false;
        sibling->was_interrupted = true;
        ptrace(PTRACE_INTERRUPT, sibling->tid, NULL, NULL);
    }
    return all_still;
}

void schedule_release_siblings(struct task *task) {
    if (!task->group || task->group->holder != task)
        return;
    task->group->holder = NULL;
    for (struct task *sibling = task->group->members; sibling; sibling = sibling->next_member)
        if (sibling->activity == TASK_PARKED)
            schedule_resume(sibling, sibling->parked_signal);
}

static struct task_queue *choose_queue(struct task *task) {
    if (task->place == AT_CALL && schedule_is_held(task))
        task->is_blocked = schedule_is_held;
    /* A holder must not queue behind those that wait for it. */
    return task->is_blocked && task->group->holder != task ? &task->group->blocked : &polled;
}

static void enqueue(struct task *task, struct task_queue *queue) {
    if (queue != &polled && TAILQ_EMPTY(queue)) {
        TAILQ_INIT(queue);
        TAILQ_INSERT_TAIL(&blocked_groups, task->group, blocked_link);
    }
    TAILQ_INSERT_TAIL(queue, task, queue_link);
    task->queue = queue;
}

static void dequeue(struct task *task) {
    TAILQ_REMOVE(task->queue, task, queue_link);
    if (task->queue != &polled && TAILQ_EMPTY(task->queue))
        TAILQ_REMOVE(&blocked_groups, task->group, blocked_link);
    task->queue = NULL;
}

void schedule_defer(struct task *task) {
    task->activity = TASK_DEFERRED;
    enqueue(task, choose_queue(task));
}

void schedule_forget(struct task *task) {
    if (task->queue)
        dequeue(task);
    task->activity = TASK_ABSENT;
    task->is_blocked = NULL;
}

/* Returns whether the task has left its queue, to go on or to join the other one. */
static bool offer(struct task *task, bool (*try_call)(struct task *)) {
    task->is_blocked = NULL;
    struct task_queue *queue = try_call(task) ? NULL : choose_queue(task);
    if (queue == task->queue)
        return false;
    dequeue(task);
    if (queue)
        enqueue(task, queue);
    return true;
}

static bool advance_one(bool (*try_call)(struct task *)) {
    struct task *task;
    TAILQ_FOREACH(task, &polled, queue_link) {
        if (offer(task, try_call))
            return true;
    }
    struct group *group;
    TAILQ_FOREACH(group, &blocked_groups, blocked_link) {
        task = TAILQ_FIRST(&group->blocked);
        if (!task->is_blocked(task) && offer(task, try_call))
            return true;
    }
    return false;
}

void schedule_run_deferred(bool (*try_call)(struct task *)) {
    /* One that goes on may be what an earlier one was waiting for. */
    while (advance_one(try_call)) {
    }
}
