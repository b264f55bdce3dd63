#include "schedule.h"

#include <sys/ptrace.h>

static struct task *deferred;

void schedule_resume(struct task *task, int signal) {
    task->activity = schedule_is_held(task) ? TASK_PARKED : TASK_RUNNING;
    task->parked_signal = signal;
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
        all_still = false;
        if (is_new) {
            sibling->was_interrupted = true;
            ptrace(PTRACE_INTERRUPT, sibling->tid, NULL, NULL);
        }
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

static struct task **link_to(const struct task *task) {
    struct task **link = &deferred;
    while (*link != task)
        link = &(*link)->next_deferred;
    return link;
}

void schedule_defer(struct task *task) {
    task->activity = TASK_DEFERRED;
    task->next_deferred = NULL;
    *link_to(NULL) = task;
}

void schedule_forget(struct task *task) {
    if (task->activity == TASK_DEFERRED)
        *link_to(task) = task->next_deferred;
    task->activity = TASK_ABSENT;
}

void schedule_run_deferred(bool (*try_call)(struct task *)) {
    /* One that goes on may be what an earlier one was waiting for. */
    for (struct task **link = &deferred; *link;)
        if (try_call(*link)) {
            *link = (*link)->next_deferred;
            link = &deferred;
        } else {
            link = &(*link)->next_deferred;
        }
}
