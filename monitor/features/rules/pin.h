/*
 * A pin is a task's descriptor of the directory in which it is about to open a checked file. Where
 * a filter refuses openat2, nothing tells the kernel to follow no symlink in a whole path. The task
 * then opens the file's directory with O_PATH, the tracer checks where that has led, and the call
 * opens the last name from that descriptor with O_NOFOLLOW. The task's siblings must stay stopped
 * from the check until the kernel has looked the descriptor up.
 */
#pragma once

#include "base/list.h"
#include "shared/paths/request.h"
#include "tracer/tasks.h"

struct pin {
    bool is_open;
    int fd; /* This is the task's descriptor of the directory. */
    /* This shows whether the program has since put another file at `fd`. */
    struct asc_file_identity file;
    /* This is set while the task holds its siblings stopped for an open that may block. */
    struct task *blocked_task;
    struct list_node blocking_node;
};

/* These are the addresses of the directory's path and of "." in the argument buffer. */
struct pin_paths {
    uint64_t directory, dot;
};

/*
 * Has the task open the directory. The task must be at the seccomp stop of the request's call, and
 * is there again afterwards. Returns zero, or the errno value for the call: ELOOP if the directory
 * is no longer the one that was checked.
 */
int pin_open(struct pin *pin, struct task *task, const struct request *request,
             struct pin_paths paths);
/* Has the task close the directory, at the return of the call that it made at `site`. */
void pin_close(struct pin *pin, int tid, uint64_t site);
/* Drops the pin without closing its descriptor, as is right for a task that has gone. */
void pin_forget(struct pin *pin);

/* Returns true while a task holds its siblings stopped for an open that may block. */
bool pins_may_block(void);
/*
 * Resumes the siblings of a task whose open has gone to sleep, since the open of a FIFO may be
 * waiting for one of them. Returns true if it has found such a task.
 */
bool pins_release_sleepers(void);
