/* Keeps the hash table of tasks, and each task's membership of a group. */
#include "tasks.h"

static struct list buckets[1024];
static size_t count;

static struct list *bucket_of(int tid) {
    return &buckets[(unsigned)tid % ASC_COUNT(buckets)];
}

struct task *task_find(int tid) {
    FOR_EACH_IN_LIST (struct task, task, bucket_of(tid), bucket_node)
        if (task->tid == tid)
            return task;
    return NULL;
}

struct task *task_add(int tid) {
    struct task *task = allocate(sizeof *task);
    task->tid = tid;
    list_append(bucket_of(tid), &task->bucket_node);
    count++;
    return task;
}

void task_join(struct task *task, struct image *image, struct group *group) {
    task->image = image_share(image);
    task->group = group ? group : allocate(sizeof *group);
    list_prepend(&task->group->members, &task->member_node);
}

void task_rename(struct task *task, int tid) {
    list_remove(bucket_of(task->tid), &task->bucket_node);
    task->tid = tid;
    list_append(bucket_of(tid), &task->bucket_node);
}

static void leave_group(struct task *task) {
    struct group *group = task->group;
    list_remove(&group->members, &task->member_node);
    if (!list_is_empty(&group->members))
        return;
    attachments_destroy(&group->attachments);
    for (size_t i = 0; i < group->binding_count; i++)
        image_release(group->bindings[i].image);
    free(group);
}

void task_remove(struct task *task) {
    /* This comes first, so that a destructor can still use the task's group and image. */
    attachments_destroy(&task->attachments);
    list_remove(bucket_of(task->tid), &task->bucket_node);
    if (task->group)
        leave_group(task);
    image_release(task->image);
    free(task);
    count--;
}

size_t tasks_count(void) {
    return count;
}

void tasks_for_each(void (*visit)(struct task *)) {
    for (size_t i = 0; i < ASC_COUNT(buckets); i++)
        FOR_EACH_IN_LIST (struct task, task, &buckets[i], bucket_node)
            visit(task);
}
