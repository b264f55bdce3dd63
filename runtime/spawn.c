/* Starts the verifier so that the program never sees it: no child, no SIGCHLD, no descriptor. */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/wait.h>

#define AF_UNIX 1
#define SOCK_SEQPACKET 5
#define FIRST_SPARE_FD 3

/* With no exit signal, so only __WCLONE waits for it. */
#define BORROW_MEMORY (CLONE_VM | CLONE_VFORK)

struct launch {
    const char *path;
    char **environment;
    long channel, process;
    long error; /* written by a child that shares this memory */
    long pid;
};

static void close_from(long first) {
    if (SYSCALL(close_range, first, ~0u, 0) == 0)
        return;
    uint64_t limit[2] = {0};
    SYSCALL(getrlimit, 7 /* RLIMIT_NOFILE */, limit);
    for (uint64_t fd = (uint64_t)first; fd < limit[0]; fd++)
        SYSCALL(close, fd);
}

static int become_verifier(void *argument) {
    struct launch *launch = argument;
    /* Either may itself be 0 or 1, if the program started with those closed. */
    long channel = SYSCALL(fcntl, launch->channel, F_DUPFD, FIRST_SPARE_FD);
    long process = SYSCALL(fcntl, launch->process, F_DUPFD, FIRST_SPARE_FD);
    if (channel < 0 || process < 0) {
        launch->error = -EMFILE;
        return 1;
    }
    SYSCALL(dup2, channel, ASC_CHANNEL_FD);
    SYSCALL(dup2, process, ASC_PROCESS_FD);
    close_from(ASC_PROCESS_FD + 1);
    const char *arguments[] = {launch->path, "admit", NULL};
    launch->error = SYSCALL(execve, launch->path, arguments, launch->environment);
    return 1;
}

/* Exits at once, which makes the verifier an orphan. */
static int launch_and_leave(void *argument) {
    struct launch *launch = argument;
    launch->pid = run_in_child(BORROW_MEMORY, become_verifier, launch);
    return 0;
}

/* Orphans go to PID 1, so the verifier of PID 1 needs a parent that stays. */
static int launch_and_stay(void *argument) {
    struct launch *launch = argument;
    /* This copy of the program has no filter, so the program must not get into its memory. */
    SYSCALL(prctl, PR_SET_DUMPABLE, 0);
    launch_and_leave(launch);
    close_from(0);
    SYSCALL(chdir, "/");
    SYSCALL(wait4, launch->pid, NULL, __WALL, NULL);
    return 0;
}

static void launch_orphan(struct launch *launch) {
    int subreaper = 0;
    SYSCALL(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    if (subreaper)
        SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, 0);
    long middle = run_in_child(BORROW_MEMORY, launch_and_leave, launch);
    if (middle < 0)
        launch->pid = middle;
    else
        SYSCALL(wait4, middle, NULL, __WCLONE, NULL);
    if (subreaper)
        SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, 1);
}

static bool starts_with(const char *string, const char *prefix) {
    while (*prefix && *string == *prefix)
        string++, prefix++;
    return !*prefix;
}

struct verifier spawn_verifier(const char *path, char **environment) {
    /* These say where a user who can't write the store keeps a log, and nothing else. */
    char *passed[3] = {0};
    for (size_t count = 0; *environment && count < 2; environment++)
        if (starts_with(*environment, "HOME=") || starts_with(*environment, "XDG_STATE_HOME="))
            passed[count++] = *environment;

    struct launch launch = {.path = path, .environment = passed};
    launch.process = SYSCALL(open, "/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (launch.process < 0)
        refuse("/proc/self", " can't be opened", launch.process,
               "hardened programs need /proc to be mounted, and five free descriptors");
    int ends[2];
    long result = SYSCALL(socketpair, AF_UNIX, SOCK_SEQPACKET | O_CLOEXEC, 0, ends);
    if (result < 0)
        refuse("", "can't make a socket for the verifier", result,
               "allow socketpair, and leave five descriptors free");
    launch.channel = ends[1];

    struct verifier verifier = {.channel = ends[0]};
    if (SYSCALL(getpid) == 1)
        launch.pid = verifier.keeper = run_in_child(0, launch_and_stay, &launch);
    else
        launch_orphan(&launch);
    if (launch.pid < 0)
        refuse("", "can't start a process for the verifier", launch.pid,
               "raise the limit on processes (ulimit -u, TasksMax) by two");
    if (launch.error < 0)
        refuse(path, " can't be executed", launch.error,
               "run `asc doctor`; the store must not be on a noexec file system");
    SYSCALL(close, launch.channel);
    SYSCALL(close, launch.process);
    verifier.pid = launch.pid;
    return verifier;
}
