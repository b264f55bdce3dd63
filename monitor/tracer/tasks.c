#include "tasks.h"

static struct task *buckets[1024];
static size_t count;

static struct task **link_to(int tid) {
    struct task **link = &buckets[(unsigned)tid % ASC_COUNT(buckets)];
    while (*link && (*link)->tid != tid)
        link = &(*link)->next;
    return link;
}

struct task *task_find(int tid) {
    return *link_to(tid);
}

struct task *task_add(int tid) {
    struct task *task = *link_to(tid) = allocate(sizeof *task);
    task->tid = tid;
    count++;
    return task;
}

void task_join(struct task *task, struct image *image, struct group *group) {
    task->image = image_share(image);
    task->group = group ? group : allocate(sizeof *group);
    task->next_member = task->group->members;
    task->group->members = task;
}

void task_rename(struct task *task, int tid) {
    *link_to(task->tid) = task->next;
    task->tid = tid;
    task->next = NULL;
    *link_to(tid) = task;
}

static void leave_group(struct task *task) {
    struct task **link = &task->group->members;
    while (*link != task)
        link = &(*link)->next_member;
    *link = task->next_member;
    if (!task->group->members)
        free(task->group);
}

void task_remove(struct task *task) {
    *link_to(task->tid) = task->next;
    if (task->group)
        leave_group(task);
    image_release(task->image);
    free(task->held);
    free(task);
    count--;
}

size_t tasks_count(void) {
    return count;
}

void tasks_for_each(void (*visit)(struct task *)) {
    for (size_t i = 0; i < ASC_COUNT(buckets); i++)
        for (struct task *task = buckets[i]; task; task = task->next)
            visit(task);
}
