/* Keeps the list of replay tasks, which may outlive the tracer's own tasks. */
#include "replay_task_set.h"

#include "process_state.h"

static struct list replay_tasks; /* The newest comes first. */

/* Runs when the tracer destroys the task. */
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
    *replay_task =
        (struct replay_task){.task = task, .process = process_state_of(task)->serial, .maps = -1};
    list_prepend(&replay_tasks, &replay_task->node);
    return replay_task;
}

void replay_task_set_remove(struct replay_task *replay_task) {
    list_remove(&replay_tasks, &replay_task->node);
    captured_call_free(&replay_task->captured);
    draft_free(&replay_task->skipped);
    close_descriptor(&replay_task->maps);
    free(replay_task->stack_string.saved);
    free(replay_task);
}

struct replay_task *replay_task_set_find(uint32_t id) {
    FOR_EACH_IN_LIST (struct replay_task, replay_task, &replay_tasks, node)
        if (replay_task->id == id && !replay_task->is_dismissed)
            return replay_task;
    return NULL;
}

static void dismiss(struct replay_task *replay_task) {
    replay_task->is_dismissed = true;
    if (!replay_task->task)
        replay_task_set_remove(replay_task);
}

void replay_task_set_dismiss(uint64_t process, const struct replay_task *survivor) {
    FOR_EACH_IN_LIST_SAFE (struct replay_task, replay_task, &replay_tasks, node) {
        if (replay_task->process != process || replay_task == survivor)
            continue;
        if (replay_task->task && !survivor)
            kill(replay_task->task->tid, SIGKILL);
        dismiss(replay_task);
    }
}

bool replay_task_set_has_sibling(const struct replay_task *replay_task) {
    FOR_EACH_IN_LIST (const struct replay_task, other, &replay_tasks, node)
        if (other != replay_task && other->process == replay_task->process && other->task)
            return true;
    return false;
}
