/*
 * Formats paths in /proc. A path is returned by value, so it needs no buffer and no free:
 *
 *     open(proc_path(tid, "fdinfo/%d", fd).path, O_RDONLY);
 *
 * Such a temporary lasts until the end of the statement. Keep the structure to use it for longer.
 */
#pragma once

#include <limits.h>

struct proc_path {
    char path[80];
};

/* These stand in for a pid. They avoid 0 and -1, so that a failed lookup names no process. */
enum {
    PROC_SELF = INT_MIN, /* The path starts with /proc/self. */
    PROC_RELATIVE,       /* The path is for use with a descriptor of /proc/PID. */
};

/* Gives /proc/PID/ and the formatted rest. A path that doesn't fit comes out empty. */
__attribute__((format(printf, 2, 3))) struct proc_path proc_path(int pid, const char *format, ...);
/* Gives /proc/PID. */
struct proc_path proc_directory(int pid);
/* Gives /proc/PID/fd/FD. */
struct proc_path proc_fd_path(int pid, int fd);
