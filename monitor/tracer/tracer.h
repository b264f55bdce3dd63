/* One tracer for a whole process tree. It knows ptrace, and leaves every decision to its hooks. */
#pragma once

#include "tasks.h"

enum next_step {
    GO_ON,
    REPORT_RETURN,
    ASK_AGAIN_LATER, /* after the next event in the tree */
};

struct tracer_hooks {
    /* For each call that the filter sends up. It may answer or change the call, or kill the task.
     */
    enum next_step (*called)(struct task *task);
    /* After REPORT_RETURN. False means that the task has been set back to make its call again. */
    bool (*returned)(struct task *task);
    /* After a return, and at a task's start and end. False keeps it there, like ASK_AGAIN_LATER. */
    bool (*may_go_on)(struct task *task);
    /* Before the child runs. The parent is still stopped in its call. */
    void (*born)(struct task *parent, struct task *child);
    /* In the place of `returned`. The task then gets a new image, with no policy. */
    void (*executed)(struct task *task);
    void (*gone)(struct task *task);
    /* Sees to all that is not a stop, and says if there was any. SIGIO must announce it. */
    bool (*take_news)(void);
    bool (*expects_news)(void);
    /*
     * Returns the signal to deliver, or zero, and `may_go_on` then says when. It has to hide the
     * ignored signals that tracing lets through.
     */
    int (*signalled)(struct task *task, int signal);
    bool uses_restart; /* for that, and so for calls that the tracer itself interrupts */
};

/* Takes every thread of the process. From here on they die if this process does. */
bool tracer_attach(int process, struct image *image, struct failure *failure);

/* Returns after the last process of the tree, and the last news. */
void tracer_run(const struct tracer_hooks *hooks);
