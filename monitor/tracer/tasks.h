/* The threads that the tracer follows, by thread id. */
#pragma once

#include <sys/queue.h>

#include "restart.h"
#include "verify/image.h"

TAILQ_HEAD(task_queue, task);

/* Tasks that share their descriptors or their working folder: as a rule, a process's threads. */
struct group {
    struct task *members;
    struct task *holder;             /* for which all the others stand still */
    struct bindings *bindings;       /* the deep rules that apply, or NULL */
    struct speculation *speculation; /* once it has made a call that concerns checks */
    struct view *view;               /* in a recording or a replay */
    struct task_queue blocked;       /* deferred members that wait for a known condition */
    TAILQ_ENTRY(group) blocked_link;
};

struct task {
    int tid;
    struct image *image; /* NULL until its parent reports it, and so is `group` */
    struct group *group;
    int first_stop; /* the wait status that it is held in meanwhile, or zero */
    struct restart restart;

    enum {
        TASK_RUNNING,
        TASK_DEFERRED, /* stopped at a call, a return or its end, until the hooks let it go */
        TASK_PARKED,   /* stopped for its group's holder */
        TASK_ABSENT,   /* exiting or under job control, so it stops again before it does anything */
    } activity;
    enum { AT_CALL, AT_RETURN, AT_END } place; /* where it has been deferred, or is ending */
    bool (*is_blocked)(const struct task *);   /* while true, asking the hooks again is in vain */
    struct task_queue *queue;                  /* that it is deferred in, or NULL */
    TAILQ_ENTRY(task) queue_link;
    int parked_signal;
    int last_status; /* from waitpid, once it has gone */
    bool has_run;
    bool keeps_siblings; /* the checks need them still, whatever the deep rules do */
    bool is_in_vfork;    /* it can't be interrupted, but stops when its child lets it go */
    bool was_interrupted;
    bool awaits_return;
    bool is_clone;      /* of a program, to replay an epoch */
    bool has_own_clock; /* although its parent's rdtsc traps */

    struct errand *errand;   /* the deep rules' notes on its current call, or NULL */
    struct venture *venture; /* the checks' notes, or NULL */
    struct held *held;       /* the call that it was last sent back from, or NULL */
    struct space *space;     /* if its code is paged, or NULL */
    struct course *course;   /* if its epochs are replayed, or NULL */
    struct epoch *epoch;     /* that a clone replays, until it is killed */
    void *strand;            /* a recorder's or a follower's notes, or NULL */
    struct task *next, *next_member;
};

struct task *task_find(int tid);
struct task *task_add(int tid);
/* With no `group`, the task gets a new one. */
void task_join(struct task *task, struct image *image, struct group *group);
void task_rename(struct task *task, int tid);
void task_remove(struct task *task);
size_t tasks_count(void);
void tasks_for_each(void (*visit)(struct task *));
