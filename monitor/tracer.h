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
    /* Before the child runs. The parent is still stopped in its call. */
    void (*born)(struct task *parent, struct task *child);
    /* In the place of `returned`. The task then gets a new image, with no policy. */
    void (*executed)(struct task *task);
    void (*gone)(struct task *task);
};

/* Takes every thread of the process. From here on they die if this process does. */
bool tracer_attach(int process, struct image *image, struct failure *failure);

/* Returns after the last process of the tree. */
void tracer_run(const struct tracer_hooks *hooks);
