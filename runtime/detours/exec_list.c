/*
 * Checks the program's own execs against `children`. This stops an injected command, and explains
 * why. An attacker who controls the program can skip it, and then meets the children's bound.
 *
 * This may run in a child of vfork, so it writes only to its stack.
 */
#include <linux/fcntl.h>

#include "admission/children.h"
#include "admission/cstring.h"
#include "dispatch.h"

/* A report needs six bytes of stack for each byte of the path, and posix_spawn's stack is small. */
#define REPORTED_PATH_SIZE 512

/* A file, in the terms of the calls that end in "at". */
struct exec_target {
    int dirfd, flags;
    const char *path;
};

static struct exec_target target_of(const struct asc_call *call) {
    if (call->number == ASC_NR_execve)
        return (struct exec_target){.dirfd = AT_FDCWD, .path = (const char *)call->arguments[0]};
    return (struct exec_target){.dirfd = (int)call->arguments[0],
                                .path = (const char *)call->arguments[1],
                                .flags = (int)call->arguments[4] & AT_EMPTY_PATH};
}

static long status_of(struct exec_target file, struct stat *status) {
    return HANDLER_SYSCALL(newfstatat, file.dirfd, file.path, status, file.flags);
}

/* The names are looked up at each exec, so a child stays listed through its upgrades. */
static bool is_listed(const struct stat *wanted) {
    struct stat listed;
    for (const char *name = asc_child_names(detours.table); *name; name = asc_next_string(name))
        if (status_of((struct exec_target){.dirfd = AT_FDCWD, .path = name}, &listed) == 0 &&
            listed.st_dev == wanted->st_dev && listed.st_ino == wanted->st_ino)
            return true;
    return false;
}

static __attribute__((noinline)) void refuse_exec(const struct asc_call *call, const char *path) {
    const struct asc_table *table = detours.table;
    char target[REPORTED_PATH_SIZE] = {0};
    const size_t length = asc_length(path);
    asc_copy_bytes(target, path, length < sizeof target ? length : sizeof target - 1);
    struct asc_event event = {
        .call = *call,
        .violation = ASC_VIOLATES_UNLISTED,
        .action = ASC_FAILED,
        .details = {.target = target[0] ? target : NULL,
                    .source = table->strings + asc_children_of(table)->source},
    };
    if (table->header->flags & ASC_FLAG_KILL_DENIED) {
        const uint64_t all = ~0ull;
        HANDLER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
        report_and_die(&event);
    }
    report_and_go_on(&event);
}

bool is_checked_exec(const struct asc_call *call) {
    return (call->number == ASC_NR_execve || call->number == ASC_NR_execveat) &&
           asc_child_names(detours.table);
}

long check_exec(const struct asc_call *call) {
    const struct exec_target target = target_of(call);
    struct stat wanted;
    /* The exec would fail in the same way, as it often does in a search along the PATH. */
    const long result = status_of(target, &wanted);
    if (result < 0 || is_listed(&wanted))
        return result;
    refuse_exec(call, target.path ?: "");
    return -EACCES;
}
