/* Formats paths in /proc. */
#include "proc_path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct proc_path proc_directory(int pid) {
    struct proc_path result = {""};
    if (pid == PROC_SELF)
        strcpy(result.path, "/proc/self");
    else if (pid != PROC_RELATIVE)
        snprintf(result.path, sizeof result.path, "/proc/%d", pid);
    return result;
}

struct proc_path proc_path(int pid, const char *format, ...) {
    struct proc_path result = proc_directory(pid);
    size_t length = strlen(result.path);
    if (length > 0)
        result.path[length++] = '/';

    size_t room = sizeof result.path - length;
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(result.path + length, room, format, arguments) >= room)
        result.path[0] = '\0';
    va_end(arguments);
    return result;
}

struct proc_path proc_fd_path(int pid, int fd) {
    return proc_path(pid, "fd/%d", fd);
}
