/*
 * Where a filter refuses openat2, nothing tells the kernel to follow no symlink in a whole path.
 * The task then opens the file's directory with O_PATH, the tracer checks where that has led, and
 * the call opens the last name from that descriptor with O_NOFOLLOW. The task's siblings must stand
 * still from the check until the kernel has looked the descriptor up.
 */
#pragma once

#include "shared/paths/request.h"
#include "tracer/tasks.h"

struct pin {
    bool is_open;
    int fd;                        /* the task's */
    struct asc_file_identity file; /* tells whether the program has put another there since */
    struct task *opener;           /* while it holds its siblings for a call that may block */
    struct pin *next_blocking;
};

/* Strings in the argument buffer. */
struct pin_paths {
    uint64_t directory, dot;
};

/*
 * At the seccomp stop of the request's call, to which the task is brought back. Returns zero, or
 * the errno value for the call: ELOOP if the directory is no longer the one that was checked.
 */
int pin_open(struct pin *pin, struct task *task, const struct request *request,
             struct pin_paths paths);
/* At the call's return. `site` is the call's. */
void pin_close(struct pin *pin, int tid, uint64_t site);
/* For a task that has gone. */
void pin_forget(struct pin *pin);

/* An open of a FIFO may wait for a sibling, so the siblings go on as soon as it sleeps. */
bool pins_may_block(void);
bool pins_release_sleepers(void);
