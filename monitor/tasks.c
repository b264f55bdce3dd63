#include "tasks.h"

static struct task *buckets[1024];

static struct task **link_to(int tid) {
    struct task **link = &buckets[(unsigned)tid % ASC_COUNT(buckets)];
    while (*link && (*link)->tid != tid)
        link = &(*link)->next;
    return link;
}

struct task *task_find(int tid) {
    return *link_to(tid);
}

struct task *task_add(int tid, struct image *image) {
    task_remove(tid);
    struct task *task = *link_to(tid) = allocate(sizeof *task);
    *task = (struct task){.tid = tid, .image = image};
    return task;
}

void task_remove(int tid) {
    struct task **link = link_to(tid), *task = *link;
    if (!task)
        return;
    *link = task->next;
    image_release(task->image);
    free(task);
}

void tasks_for_each(void (*visit)(struct task *)) {
    for (size_t i = 0; i < ASC_COUNT(buckets); i++)
        for (struct task *task = buckets[i]; task; task = task->next)
            visit(task);
}
