#include "tracer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "abi_x86_64.h"
#include "restart.h"
#include "tracee.h"

#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |      \
     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)
#define CALL_STOP (SIGTRAP | 0x80)

/* New tasks that wait for their parents to report them. */
static size_t held;

static bool fail_to_attach(int process, struct failure *failure) {
    int cause = errno, other = process_status_field(process, "TracerPid");
    if (other > 0)
        return fail(failure,
                    "this program needs asc's tracer, but process %d (gdb or strace?) traces it "
                    "already; debug the original program instead",
                    other);
    errno = cause;
    return fail(failure, "this program needs asc's tracer, but ptrace was refused: %m; run `asc "
                         "doctor` to see what this host or service must allow");
}

bool tracer_attach(int process, struct image *image, struct failure *failure) {
    /* A library's constructor may have started threads, and those may be starting more. */
    for (bool found = true; found;) {
        found = false;
        DIR *threads = fdopendir(openat(process, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        if (!threads)
            return fail_to_attach(process, failure);
        for (struct dirent *entry; (entry = readdir(threads));) {
            int tid = atoi(entry->d_name);
            if (tid <= 0 || task_find(tid))
                continue;
            if (ptrace(PTRACE_SEIZE, tid, NULL, OPTIONS) == 0) {
                task_add(tid, image_share(image));
                found = true;
            } else if (image->references == 1) {
                /* Only the first must succeed: a later one has exited, or its parent brought it. */
                fail_to_attach(process, failure);
                closedir(threads);
                return false;
            }
        }
        closedir(threads);
    }
    return true;
}

static void resume(const struct task *task, int signal) {
    ptrace(task->restart.active ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, NULL, signal);
}

/* A task's first stop, or job control. LISTEN leaves it stopped, as its parent expects. */
static void on_pause(const struct task *task, int status) {
    if (WSTOPSIG(status) == SIGTRAP)
        resume(task, 0);
    else
        ptrace(PTRACE_LISTEN, task->tid, NULL, NULL);
}

static int event_message(int tid) {
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return (int)message;
}

static bool is_traced(int tid) {
    return waitid(P_PID, (id_t)tid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void on_birth(const struct task *parent, int tid) {
    struct task *child = task_find(tid);
    if (!child && is_traced(tid)) {
        task_add(tid, image_share(parent->image));
    } else if (child && !child->image) {
        held--;
        child->image = image_share(parent->image);
        on_pause(child, child->first_stop);
    }
}

/* A thread that is killed inside a fork reports no birth, but its registers name the child. */
static void on_last_stop(const struct task *task) {
    struct call_state state;
    if (!tracee_read_state(task->tid, &state) || state.result <= 0)
        return;
    uint32_t number = state.call.number;
    if (number == ASC_NR_clone || number == ASC_NR_fork || number == ASC_NR_vfork) {
        /* In another PID namespace, that number would mean some other task. */
        SCOPED_FD process = process_open(task->tid);
        if (process_shares_our_pids(process))
            on_birth(task, (int)state.result);
    }
}

static struct task *on_exec(int tid) {
    /* A thread that execs takes over its leader's id. */
    task_remove(event_message(tid));
    return task_add(tid, image_new());
}

static void on_stop(int tid, int status, call_hook *on_call) {
    struct task *task = task_find(tid);
    if ((!task || !task->image) && status >> 16 == PTRACE_EVENT_EXIT)
        return (void)ptrace(PTRACE_CONT, tid, NULL, 0); /* killed before it ever ran */
    if (!task) {
        /* It must not run before we know whose policy binds it. */
        task_add(tid, NULL)->first_stop = status;
        held++;
        return;
    }

    int signal = 0;
    switch (status >> 16) {
    case PTRACE_EVENT_STOP:
        return on_pause(task, status);
    case PTRACE_EVENT_SECCOMP:
        on_call(task);
        break;
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        on_birth(task, event_message(tid));
        break;
    case PTRACE_EVENT_EXIT:
        on_last_stop(task);
        break;
    case PTRACE_EVENT_EXEC:
        task = on_exec(tid);
        break;
    default:
        if (WSTOPSIG(status) == CALL_STOP)
            restart_on_call_stop(&task->restart, tid);
        else
            signal = restart_on_signal(&task->restart, tid, WSTOPSIG(status));
    }
    resume(task, signal);
}

static void on_exit_of(int tid) {
    const struct task *task = task_find(tid);
    if (task && !task->image)
        held--;
    task_remove(tid);
}

/* The last resort, for a child whose parent died without naming it. */
static void kill_if_unclaimed(struct task *task) {
    if (!task->image)
        kill(task->tid, SIGKILL);
}

static int next_event(int *status) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (held > 0) {
        int tid = waitpid(-1, status, __WALL | WNOHANG);
        if (tid != 0)
            return tid;
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_sec = 5}) < 0 && errno == EAGAIN)
            tasks_for_each(kill_if_unclaimed);
    }
    return waitpid(-1, status, __WALL);
}

void tracer_run(call_hook *on_call) {
    for (int tid, status; (tid = next_event(&status)) > 0;) {
        if (WIFSTOPPED(status))
            on_stop(tid, status, on_call);
        else
            on_exit_of(tid);
    }
}
