#include "replay_task_set.h"

#include "view.h"

static struct replay_task *replay_tasks;

/* A thread that has gone by surprise stays in the set until a record asks for it. */
static void outlive_task(void *data) {
    struct replay_task *replay_task = data;
    replay_task->task = NULL;
    if (replay_task->is_dismissed)
        replay_task_set_remove(replay_task);
}

static struct attachment_key key = {.destroy = outlive_task};

struct replay_task *replay_task_of(const struct task *task) {
    return attachment_get(&task->attachments, &key);
}

struct replay_task *replay_task_set_add(struct task *task) {
    struct replay_task *replay_task =
        attachment_set(&task->attachments, &key, allocate(sizeof *replay_task));
    *replay_task = (struct replay_task){task, .process = view_of(task)->serial, .maps = -1,
                                        .next = replay_tasks};
    return replay_tasks = replay_task;
}

void replay_task_set_remove(struct replay_task *replay_task) {
    struct replay_task **link = &replay_tasks;
    while (*link != replay_task)
        link = &(*link)->next;
    *link = replay_task->next;
    transcript_free(&replay_task->transcript);
    draft_free(&replay_task->passed_over);
    close_descriptor(&replay_task->maps);
    free(replay_task->loan.earlier);
    free(replay_task);
}

struct replay_task *replay_task_set_find(uint32_t id) {
    struct replay_task *replay_task = replay_tasks;
    while (replay_task && (replay_task->id != id || replay_task->is_dismissed))
        replay_task = replay_task->next;
    return replay_task;
}

static void dismiss(struct replay_task *replay_task) {
    replay_task->is_dismissed = true;
    if (!replay_task->task)
        replay_task_set_remove(replay_task);
}

void replay_task_set_dismiss(uint64_t process, const struct replay_task *survivor) {
    for (struct replay_task *replay_task = replay_tasks, *next; replay_task; replay_task = next) {
        next = replay_task->next;
        if (replay_task->process != process || replay_task == survivor)
            continue;
        if (replay_task->task && !survivor)
            kill(replay_task->task->tid, SIGKILL);
        dismiss(replay_task);
    }
}

bool replay_task_set_has_sibling(const struct replay_task *replay_task) {
    for (const struct replay_task *other = replay_tasks; other; other = other->next)
        if (other != replay_task && other->process == replay_task->process && other->task)
            return true;
    return false;
}
