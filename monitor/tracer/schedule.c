/* Resumes, parks and queues stopped tasks. */
#include "schedule.h"

#include <sys/ptrace.h>

#include "timeouts.h"

/*
 * A deferred task with no known condition is polled: it is offered again after each event. The
 * others queue in their group, where only the first is looked at. An event thus costs the same
 * however many threads are blocked.
 */
static struct list polled, blocked_groups;

void schedule_resume(struct task *task, int signal) {
    task->activity = schedule_is_held(task) ? TASK_PARKED : TASK_RUNNING;
    task->parked_signal = signal;
    task->is_blocked = NULL;
    if (task->activity != TASK_RUNNING)
        return;
    ptrace(task->restart.active || task->awaits_return ? PTRACE_SYSCALL : PTRACE_CONT, task->tid,
           NULL, signal);
    timeouts_watch(task);
}

void schedule_interrupt(struct task *task) {
    task->was_interrupted = true;
    ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
}

bool schedule_hold_siblings(struct task *task) {
    bool is_new = task->group->holder != task, all_still = true;
    task->group->holder = task;
    FOR_EACH_MEMBER (sibling, task->group) {
        if (sibling == task || sibling->activity != TASK_RUNNING || sibling->is_in_vfork)
            continue;
        if (!is_new)
            return false;
        all_still = false;
        schedule_interrupt(sibling);
    }
    return all_still;
}

void schedule_release_siblings(struct task *task) {
    if (!task->group || task->group->holder != task)
        return;
    task->group->holder = NULL;
    FOR_EACH_MEMBER (sibling, task->group)
        if (sibling->activity == TASK_PARKED)
            schedule_resume(sibling, sibling->parked_signal);
}

static struct list *choose_queue(struct task *task) {
    if (task->place == AT_CALL && schedule_is_held(task))
        task->is_blocked = schedule_is_held;
    /* A holder must not queue behind those that wait for it. */
    return task->is_blocked && task->group->holder != task ? &task->group->blocked : &polled;
}

static void enqueue(struct task *task, struct list *queue) {
    if (queue != &polled && list_is_empty(queue))
        list_append(&blocked_groups, &task->group->blocked_node);
    list_append(queue, &task->queue_node);
    task->queue = queue;
}

static void dequeue(struct task *task) {
    list_remove(task->queue, &task->queue_node);
    if (task->queue != &polled && list_is_empty(task->queue))
        list_remove(&blocked_groups, &task->group->blocked_node);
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
    struct list *queue = try_call(task) ? NULL : choose_queue(task);
    if (queue == task->queue)
        return false;
    dequeue(task);
    if (queue)
        enqueue(task, queue);
    return true;
}

static bool advance_one(bool (*try_call)(struct task *)) {
    FOR_EACH_IN_LIST (struct task, task, &polled, queue_node)
        if (offer(task, try_call))
            return true;
    FOR_EACH_IN_LIST (struct group, group, &blocked_groups, blocked_node) {
        struct task *task = LIST_ITEM(struct task, group->blocked.first, queue_node);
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
