/* Has a task open and close the directory from which it then opens a checked file. */
#include "pin.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "base/files.h"
#include "base/process.h"
#include "tracer/injection.h"
#include "tracer/schedule.h"

#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

/* These pins belong to opens that may block, and whose task still holds its siblings stopped. */
static struct list blocking;

static struct asc_file_identity file_at(int tid, int fd) {
    struct stat status = {0};
    stat(proc_fd_path(tid, fd).path, &status);
    return (struct asc_file_identity){.device = status.st_dev, .inode = status.st_ino};
}

static bool is_parent_of(const struct operand *operand, int fd) {
    static struct destination directory;
    struct lookup_context lookup = operand->lookup;
    lookup.dirfd = fd;
    if (walk_to_descriptor(&directory, &lookup) || directory.naming != NAMED)
        return false;
    const char *last = path_below(directory.name, operand->destination.name);
    return last && *last && !strchr(last, '/');
}

/* The file must get the lowest free descriptor, so the directory is opened twice to get another. */
static int64_t open_directory(struct injection *injection, int from, struct pin_paths paths) {
    int64_t lowest =
        injection_call(injection, ASC_NR_openat, (uint64_t)from, paths.directory, DIRECTORY_FLAGS);
    if (lowest < 0)
        return lowest;
    int64_t fd =
        injection_call(injection, ASC_NR_openat, (uint64_t)lowest, paths.dot, DIRECTORY_FLAGS);
    injection_call(injection, ASC_NR_close, (uint64_t)lowest);
    return fd;
}

int pin_open(struct pin *pin, struct task *task, const struct request *request,
             struct pin_paths paths) {
    const struct operand *operand = &request->operands[0];
    struct injection injection;
    injection_interrupt_call(&injection, task->tid, &request->call);
    int64_t fd = open_directory(&injection, operand->lookup.dirfd, paths);
    injection_resume_call(&injection, &request->call);
    if (fd < 0)
        return (int)-fd;

    *pin = (struct pin){.is_open = true, .fd = (int)fd, .file = file_at(task->tid, (int)fd)};
    if (!is_parent_of(operand, pin->fd))
        return ELOOP;
    if (may_block_when_opened(&operand->destination) && task_has_siblings(task)) {
        pin->blocked_task = task;
        list_prepend(&blocking, &pin->blocking_node);
    }
    return 0;
}

static void stop_watching(struct pin *pin) {
    if (!pin->blocked_task)
        return;
    list_remove(&blocking, &pin->blocking_node);
    pin->blocked_task = NULL;
}

void pin_forget(struct pin *pin) {
    stop_watching(pin);
    pin->is_open = false;
}

void pin_close(struct pin *pin, int tid, uint64_t site) {
    if (!pin->is_open)
        return;
    if (is_same_file(file_at(tid, pin->fd), pin->file)) {
        struct injection injection;
        injection_begin(&injection, tid, site);
        injection_call(&injection, ASC_NR_close, (uint64_t)pin->fd);
        injection_end_at_return(&injection);
    }
    pin_forget(pin);
}

bool pins_may_block(void) {
    return !list_is_empty(&blocking);
}

/* The kernel looks the directory's descriptor up before any interruptible sleep. */
static bool is_asleep(int tid) {
    SCOPED_FD process = process_open(tid);
    SCOPED_MEMORY char *status = process_status(process);
    const char *state = status_line(status, "State");
    return state && starts_with(state, "\tS");
}

bool pins_release_sleepers(void) {
    FOR_EACH_IN_LIST (struct pin, pin, &blocking, blocking_node) {
        struct task *task = pin->blocked_task;
        if (!is_asleep(task->tid))
            continue;
        /*
         * The task will stop at its call's return, so no sibling needs to interrupt it. If the
         * opens of a FIFO's two ends interrupted each other, they would never meet.
         */
        task->activity = TASK_ABSENT;
        stop_watching(pin);
        schedule_release_siblings(task);
        return true;
    }
    /* No stop announces that a task has gone to sleep, so SIGIO makes the tracer look again. */
    if (pins_may_block()) {
        sched_yield();
        kill(getpid(), SIGIO);
    }
    return false;
}
