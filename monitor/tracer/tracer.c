/* Attaches to a process, and handles each kind of ptrace stop in its tree. */
#include "tracer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "bindings.h"
#include "core/abi_x86_64.h"
#include "dispatch.h"
#include "own_filter.h"
#include "restart.h"
#include "schedule.h"
#include "stops.h"
#include "timeouts.h"
#include "tracee.h"

#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |      \
     PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD |   \
     PTRACE_O_EXITKILL)

#define LONGEST_SILENCE (5 * NS_PER_SECOND)

/* This counts the new tasks that wait for their parents to report them. */
static size_t unclaimed;

void tracer_prepare(const struct feature *const *features, struct image *ancestor) {
    features_use(features);
    bindings_set_ancestor(ancestor);
}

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
    struct group *group = allocate(sizeof *group);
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
                task_join(task_add(tid), image, group);
                task_find(tid)->has_run = true;
                found = true;
            } else if (list_is_empty(&group->members)) {
                /* Only the first must succeed: a later one has exited, or its parent brought it. */
                fail_to_attach(process, failure);
                closedir(threads);
                return false;
            }
        }
        closedir(threads);
    }
    if (image->admitted)
        bindings_add(group, image);
    return true;
}

static void detach(struct task *task) {
    /* Only a stopped task can be released. */
    if (ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL) == 0 &&
        waitpid(task->tid, NULL, __WALL) > 0)
        ptrace(PTRACE_DETACH, task->tid, NULL, 0);
}

void tracer_detach(void) {
    tasks_for_each(detach);
}

static void go_on_or_defer(struct task *task, unsigned place);

/* Handles a task's first stop, an interruption, or job control. */
static void on_pause(struct task *task, int status) {
    if (WSTOPSIG(status) == SIGTRAP && !task->has_run) {
        task->has_run = true;
        task->was_interrupted = false;
        go_on_or_defer(task, AT_RETURN);
    } else if (WSTOPSIG(status) == SIGTRAP) {
        if (!features_handle_interruptions())
            restart_on_interruption(&task->restart, task->tid);
        task->was_interrupted = false;
        schedule_resume(task, 0);
    } else {
        /* This leaves it stopped, as its parent expects. */
        task->activity = TASK_ABSENT;
        ptrace(PTRACE_LISTEN, task->tid, NULL, NULL);
    }
}

static int event_message(int tid) {
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return (int)message;
}

static bool is_traced(int tid) {
    return waitid(P_PID, (id_t)tid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool is_making_a_sibling(const struct task *parent) {
    struct call_state state;
    return !tracee_read_state(parent->tid, &state) ||
           (state.call.number == ASC_NR_clone &&
            state.call.arguments[0] & (CLONE_THREAD | CLONE_FILES | CLONE_FS));
}

static void on_birth(struct task *parent, int tid) {
    struct task *child = task_find(tid);
    if (child ? child->image != NULL : !is_traced(tid))
        return;
    child = child ? child : task_add(tid);
    task_join(child, parent->image, is_making_a_sibling(parent) ? parent->group : NULL);
    child->filters = parent->filters;
    if (child->group != parent->group)
        bindings_inherit(child->group, parent->group);
    features_born(parent, child);
    if (child->first_stop) {
        unclaimed--;
        on_pause(child, child->first_stop);
    }
}

/* A thread that is killed inside a fork reports no birth, but its registers name the child. */
static void on_last_stop(struct task *task) {
    struct call_state state;
    if (!tracee_read_state(task->tid, &state) || state.result <= 0)
        return;
    uint32_t number = state.call.number;
    if (number == ASC_NR_clone || number == ASC_NR_fork || number == ASC_NR_vfork) {
        /* In another PID namespace, that number would mean some other task. */
        SCOPED_FD process = process_open(task->tid);
        if (process_shares_our(process, "pid"))
            on_birth(task, (int)state.result);
    }
}

static void on_exit_of(int tid, int status) {
    struct task *task = task_find(tid);
    if (!task)
        return;
    task->last_status = status;
    if (task->image)
        features_gone(task);
    else
        unclaimed--;
    schedule_forget(task);
    schedule_release_siblings(task);
    task_remove(task);
}

/* A thread that execs takes over its leader's id. */
static struct task *on_exec(struct task *leader) {
    int tid = leader->tid;
    struct task *task = task_find(event_message(tid));
    if (task && task != leader) {
        on_exit_of(tid, 0);
        task_rename(task, tid);
    }
    task = task_find(tid);
    features_executed(task);
    image_release(task->image);
    task->image = image_new();
    task->restart = (struct restart){0};
    task->awaits_return = false;
    schedule_release_siblings(task);
    return task;
}

static bool try_call(struct task *task) {
    enum next_step step = schedule_is_held(task) ? ASK_AGAIN_LATER : features_decide_call(task);
    if (step == ASK_AGAIN_LATER)
        return false;
    task->awaits_return = step == REPORT_RETURN;
    if (!task->awaits_return)
        schedule_release_siblings(task);
    schedule_resume(task, 0);
    return true;
}

static bool try_to_go_on(struct task *task) {
    if (task->place == AT_CALL)
        return try_call(task);
    if (!features_may_resume(task))
        return false;
    if (task->place == AT_RETURN) {
        schedule_resume(task, task->parked_signal);
    } else {
        /* An exiting task is never parked, because a sibling's exec waits for it. */
        task->activity = TASK_ABSENT;
        ptrace(PTRACE_CONT, task->tid, NULL, 0);
    }
    return true;
}

static void go_on_or_defer(struct task *task, unsigned place) {
    task->place = place;
    if (!try_to_go_on(task))
        schedule_defer(task);
}

static void on_call_stop(struct task *task) {
    bool was_awaited = task->awaits_return, has_returned = !was_awaited || features_returned(task);
    if (!has_returned)
        task->restart.inside = false;
    else if (task->restart.active)
        restart_on_call_stop(&task->restart, task->tid);
    else if (task->was_interrupted && !features_handle_interruptions())
        restart_on_interruption(&task->restart, task->tid);
    task->awaits_return = task->was_interrupted = false;
    schedule_release_siblings(task);
    if (was_awaited)
        go_on_or_defer(task, AT_RETURN);
    else
        schedule_resume(task, 0);
}

static void on_stop(int tid, int status) {
    struct task *task = task_find(tid);
    if ((!task || !task->image) && status >> 16 == PTRACE_EVENT_EXIT) {
        /* The task was killed before it ever ran. */
        ptrace(PTRACE_CONT, tid, NULL, 0);
        return;
    }
    if (!task) {
        /* It must not run before we know whose policy binds it. */
        task_add(tid)->first_stop = status;
        unclaimed++;
        return;
    }

    schedule_forget(task);
    task->is_in_vfork = status >> 16 == PTRACE_EVENT_VFORK;
    task->parked_signal = 0;
    if (status >> 16 != PTRACE_EVENT_SECCOMP && status >> 16 != PTRACE_EVENT_EXEC)
        features_stopped(task);
    switch (status >> 16) {
    case PTRACE_EVENT_STOP:
        return on_pause(task, status);
    case PTRACE_EVENT_SECCOMP:
        return go_on_or_defer(task, AT_CALL);
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        on_birth(task, event_message(tid));
        break;
    case PTRACE_EVENT_VFORK_DONE:
        break;
    case PTRACE_EVENT_EXIT:
        on_last_stop(task);
        return go_on_or_defer(task, AT_END);
    case PTRACE_EVENT_EXEC:
        task = on_exec(task);
        break;
    default:
        if (WSTOPSIG(status) == CALL_STOP)
            return on_call_stop(task);
        task->parked_signal = features_filter_signal(task, WSTOPSIG(status));
        return go_on_or_defer(task, AT_RETURN);
    }
    schedule_resume(task, 0);
}

/* This is the last resort for a child whose parent died without reporting it. */
static void kill_if_unclaimed(struct task *task) {
    if (!task->image)
        kill(task->tid, SIGKILL);
}

/* Does the work that is due, and returns the time until which the loop may sleep. */
static uint64_t next_wake_up(bool expects_events, uint64_t last_stop) {
    uint64_t time = features_handle_interruptions() ? NEVER : timeouts_run();
    if (!expects_events && !unclaimed)
        return time;
    uint64_t now = monotonic_nanoseconds();
    if (unclaimed && !expects_events && now - last_stop >= LONGEST_SILENCE)
        tasks_for_each(kill_if_unclaimed);
    return time < now + NS_PER_SECOND ? time : now + NS_PER_SECOND;
}

void tracer_run(void) {
    uint64_t last_stop = 0;
    for (bool expects_events; (expects_events = features_expect_events()) || tasks_count() > 0;) {
        const struct stop *stops;
        ssize_t count =
            stops_collect(&stops, expects_events, next_wake_up(expects_events, last_stop));
        if (count < 0)
            return;
        for (const struct stop *stop = stops; stop < stops + count; stop++) {
            own_filter_report(stop->tid);
            if (WIFSTOPPED(stop->status))
                on_stop(stop->tid, stop->status);
            else
                on_exit_of(stop->tid, stop->status);
            schedule_run_deferred(try_to_go_on);
        }
        if (count && unclaimed)
            last_stop = monotonic_nanoseconds();
        while (features_take_events())
            schedule_run_deferred(try_to_go_on);
    }
}
