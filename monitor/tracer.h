/* One tracer for a whole process tree. It knows ptrace, and leaves every decision to its hook. */
#pragma once

#include "tasks.h"

/* Called for each call that the filter sends up. It may answer the call, or kill the task. */
typedef void call_hook(struct task *task);

/* Takes every thread of the process. From here on they die if this process does. */
bool tracer_attach(int process, struct image *image, struct failure *failure);

/* Returns after the last process of the tree. */
void tracer_run(call_hook *on_call);
