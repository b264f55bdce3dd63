#include "pin.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "base/process.h"
#include "tracer/injection.h"
#include "tracer/schedule.h"

#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

static struct pin *blocking;

static struct asc_file_identity file_at(int tid, int fd) {
    struct stat status = {0};
    stat(proc_fd_path(tid, fd).path, &status);
    return (struct asc_file_identity){status.st_dev, status.st_ino};
}

static bool is_parent_of(const struct subject *subject, int fd) {
    static struct destination directory;
    struct viewpoint viewpoint = subject->viewpoint;
    viewpoint.folder = fd;
    if (walk_to_descriptor(&directory, &viewpoint) || directory.naming != NAMED)
        return false;
    const char *last = path_below(directory.name, subject->destination.name);
    return last && *last && !strchr(last, '/');
}

/* The lowest free number belongs to the file, so the directory is opened twice to get another. */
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
    const struct subject *subject = &request->subjects[0];
    struct injection injection;
    injection_interrupt_call(&injection, task->tid, &request->call);
    int64_t fd = open_directory(&injection, subject->viewpoint.folder, paths);
    injection_resume_call(&injection, &request->call);
    if (fd < 0)
        return (int)-fd;

    *pin = (struct pin){.is_open = true, .fd = (int)fd, .file = file_at(task->tid, (int)fd)};
    if (!is_parent_of(subject, pin->fd))
        return ELOOP;
    if (may_block_when_opened(&subject->destination) && task_has_siblings(task)) {
        pin->opener = task;
        pin->next_blocking = blocking;
        blocking = pin;
    }
    return 0;
}

static void stop_watching(struct pin *pin) {
    if (!pin->opener)
        return;
    struct pin **link = &blocking;
    while (*link != pin)
        link = &(*link)->next_blocking;
    *link = pin->next_blocking;
    pin->opener = NULL;
}

void pin_forget(struct pin *pin) {
    stop_watching(pin);
    pin->is_open = false;
}

void pin_close(struct pin *pin, int tid, uint64_t site) {
    if (!pin->is_open)
        return;
    struct asc_file_identity file = file_at(tid, pin->fd);
    if (file.device == pin->file.device && file.inode == pin->file.inode) {
        struct injection injection;
        injection_begin(&injection, tid, site);
        injection_call(&injection, ASC_NR_close, (uint64_t)pin->fd);
        injection_end_at_return(&injection);
    }
    pin_forget(pin);
}

bool pins_may_block(void) {
    return blocking;
}

/* The kernel takes the directory from its descriptor before any interruptible sleep. */
static bool is_asleep(int tid) {
    SCOPED_FD process = process_open(tid);
    SCOPED_MEMORY char *status = process_status(process);
    const char *state = status_line(status, "State");
    return state && starts_with(state, "\tS");
}

bool pins_release_sleepers(void) {
    for (struct pin *pin = blocking; pin; pin = pin->next_blocking) {
        struct task *task = pin->opener;
        if (!is_asleep(task->tid))
            continue;
        /* It stops at its return. If each end of a FIFO interrupted the other, they'd never meet.
         */
        task->activity = TASK_ABSENT;
        stop_watching(pin);
        schedule_release_siblings(task);
        return true;
    }
    /* No stop announces a sleep, so the loop has to come back and look again. */
    if (blocking) {
        sched_yield();
        kill(getpid(), SIGIO);
    }
    return false;
}
