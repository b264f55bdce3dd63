/*
 * Starts the verifier so that the program sees no child, no SIGCHLD and no descriptor. An exec
 * would give a direct child an exit signal, so an intermediate child that never execs is the
 * verifier's parent.
 */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/wait.h>

#include "ancestors.h"
#include "core/text.h"

#define FIRST_SPARE_FD 3
#define LET_HELPERS_RUN "allow the store's helpers to be executed (ExecPaths=), or run `asc doctor`"

static const char *reason_for_verifier;

bool step_aside(const char *reason) {
    reason_for_verifier = reason;
    return false;
}

static bool has_remedy(const char *reason) {
    while (*reason && *reason != ';')
        reason++;
    return *reason;
}

/* The verifier would have explained why it was needed, so the runtime must do that itself. */
static _Noreturn void refuse_without_verifier(const struct verifier *verifier, const char *fault,
                                              const char *remedy) {
    char buffer[ASC_MESSAGE_SIZE] = {0};
    struct asc_text advice = {.bytes = buffer, .capacity = sizeof buffer - 1};
    if (reason_for_verifier) {
        asc_put(&advice, "it is needed because ");
        asc_put(&advice, reason_for_verifier);
    }
    if (!reason_for_verifier || !has_remedy(reason_for_verifier)) {
        asc_put(&advice, reason_for_verifier ? "; " : "");
        asc_put(&advice, remedy);
    }
    refuse(verifier->path, fault, verifier->error, buffer);
}

static void close_from(long first) {
    if (SYSCALL(close_range, first, ~0u, 0) == 0)
        return;
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_NOFILE, &limit);
    for (uint64_t fd = (uint64_t)first; fd < limit.rlim_cur; fd++)
        SYSCALL(close, fd);
}

static int become_verifier(void *argument) {
    struct verifier *verifier = argument;
    /* Either descriptor may itself be 0 or 1, if the program started with those closed. */
    long channel = SYSCALL(fcntl, verifier->inherited[ASC_CHANNEL_FD], F_DUPFD, FIRST_SPARE_FD);
    long process = SYSCALL(fcntl, verifier->inherited[ASC_PROCESS_FD], F_DUPFD, FIRST_SPARE_FD);
    if (channel < 0 || process < 0) {
        verifier->error = -EMFILE;
        return 1;
    }
    SYSCALL(dup2, channel, ASC_CHANNEL_FD);
    SYSCALL(dup2, process, ASC_PROCESS_FD);
    close_from(ASC_PROCESS_FD + 1);
    const char *arguments[] = {verifier->path, verifier->job, NULL};
    verifier->error = SYSCALL(execve, verifier->path, arguments, verifier->environment);
    return 1;
}

static int run_intermediate(void *argument) {
    struct verifier *verifier = argument;
    /*
     * Under PID 1 this child may stay. It has no filter, so the program must not reach its memory.
     */
    if (verifier->is_init)
        SYSCALL(prctl, PR_SET_DUMPABLE, 0);
    long child = run_in_child(CLONE_VM | CLONE_VFORK, NULL, verifier, become_verifier);
    if (child < 0)
        verifier->error = child;
    close_from(0);
    SYSCALL(chdir, "/");
    SYSCALL(wait4, -1, NULL, __WALL, NULL);
    return 0;
}

void spawn_verifier(struct verifier *verifier, const char *path, const char *job,
                    char **environment, long subject) {
    vet_verifier(path);
    *verifier = (struct verifier){.path = path, .job = job, .is_init = SYSCALL(getpid) == 1};
    if (are_helpers_barred())
        refuse_without_verifier(
            verifier, " can't run under the rules that an ancestor has left to the kernel",
            "run `asc refresh` and restart that ancestor, or take out its `children`");
    /*
     * The verifier gets only these variables. They say where to log for a user who can't write the
     * store.
     */
    for (size_t count = 0; *environment && count < 2; environment++)
        if (starts_with(*environment, "HOME=") || starts_with(*environment, "XDG_STATE_HOME="))
            verifier->environment[count++] = *environment;

    int ends[2];
    long result = SYSCALL(socketpair, AF_UNIX, SOCK_SEQPACKET | O_CLOEXEC, 0, ends);
    if (result < 0)
        refuse("", "can't make a socket for the verifier", result,
               "allow socketpair, and leave five descriptors free");
    verifier->channel = ends[0];
    verifier->inherited[ASC_CHANNEL_FD] = ends[1];
    verifier->inherited[ASC_PROCESS_FD] = subject;

    /* The child has no exit signal, so only a wait with __WCLONE or __WALL sees it. */
    verifier->intermediate =
        run_in_child(verifier->is_init ? 0 : CLONE_VM,
                     verifier->intermediate_stack + sizeof verifier->intermediate_stack, verifier,
                     run_intermediate);
    if (verifier->intermediate < 0)
        verifier->error = verifier->intermediate;
    SYSCALL(close, ends[1]);
}

long open_own_process(void) {
    long process = SYSCALL(open, "/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        refuse("/proc/self", " can't be opened", process,
               "hardened programs need /proc to be mounted, and five free descriptors");
    return process;
}

void require_answer(const struct verifier *verifier, bool has_answered) {
    if (verifier->error == -EAGAIN || verifier->error == -EMFILE)
        refuse("", "can't start the verifier", verifier->error,
               "it takes two more processes (ulimit -u, TasksMax) and five free descriptors");
    if (verifier->error == -ENOENT)
        refuse_without_verifier(verifier, " is missing, so there is no verifier", RESTORE_STORE);
    if (verifier->error < 0)
        refuse_without_verifier(verifier, " can't be executed", LET_HELPERS_RUN);
    if (!has_answered)
        refuse_without_verifier(
            verifier,
            " ended without an answer, as it does if a service's SystemCallFilter= kills it",
            LET_HELPERS_RUN);
}

void leave_verifier(const struct verifier *verifier) {
    /*
     * Orphans become children of PID 1, so under PID 1 the intermediate child must stay as the
     * parent.
     */
    if (verifier->is_init)
        return;
    int subreaper = 0;
    SYSCALL(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, 0);
    SYSCALL(kill, verifier->intermediate, SIGKILL);
    reap_verifier(verifier);
    SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, subreaper);
}

void reap_verifier(const struct verifier *verifier) {
    while (HANDLER_SYSCALL(wait4, verifier->intermediate, NULL, __WCLONE, NULL) == -EINTR) {
    }
}
