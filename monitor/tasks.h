/* The threads that the tracer follows, by thread id. */
#pragma once

#include "image.h"
#include "restart.h"

struct task {
    int tid;
    struct image *image; /* NULL until its parent reports it */
    int first_stop;      /* the wait status that it is held in meanwhile, or zero */
    struct restart restart;
    struct task *next;
};

struct task *task_find(int tid);
struct task *task_add(int tid, struct image *image);
void task_remove(int tid);
void tasks_for_each(void (*visit)(struct task *));
