/* Forks, prepares and executes the program that is to be recorded or replayed. */
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "channel.h"
#include "tracer/children.h"
#include "tracer/tracee.h"

struct inherited_signals own_inherited_signals(void) {
    struct inherited_signals signals = {0};
    struct sigaction action;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, NULL, &signals.blocked, sizeof signals.blocked);
    for (int signal = 1; signal < NSIG; signal++)
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            signals.ignored |= 1ull << (signal - 1);
    return signals;
}

static void isolate(const char *directory) {
    int null_device = open("/dev/null", O_RDWR);
    dup2(null_device, STDIN_FILENO);
    dup2(null_device, STDOUT_FILENO);
    /* Standard error stays open, so that asc's runtime can say why it refuses a start. */
    closefrom(STDERR_FILENO + 1);
    setsid();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)!chdir(directory);
}

static bool trace_every_call(void) {
    struct sock_filter always = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | ASC_FILTER_MARK);
    struct sock_fprog filter = {.len = 1, .filter = &always};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) ==
           0;
}

/* Runs in the child. A byte on `gate` says that the tracer has attached. */
static _Noreturn void exec_program(const struct launch *launch, int gate) {
    if (read(gate, &(char){0}, 1) != 1)
        _exit(EXIT_FAILURE);
    /*
     * libc's sigaction refuses two signals that libc uses itself, so this calls the kernel
     * directly. The kernel's structure starts with the handler.
     */
    for (int signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal,
                (sighandler_t[4]){launch->signals.ignored >> (signal - 1) & 1 ? SIG_IGN : SIG_DFL},
                NULL, sizeof(uint64_t));
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &launch->signals.blocked, NULL, sizeof(uint64_t));
    if (launch->directory)
        isolate(launch->directory);
    if (trace_every_call() || (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && trace_every_call()))
        execve(launch->program, launch->argv, launch->environment);
    _exit(errno);
}

/*
 * Makes the image that the whole tree descends from. It has no policy, and its filter allows
 * nothing.
 */
static struct image *first_ancestor(const char *store) {
    static const struct asc_header no_policy;
    struct image *image = image_new();
    image->layout.policy.header = image->sealed.table.header = &no_policy;
    image->program = copy_string("asc");
    SCOPED_FD root = open("/", O_PATH | O_CLOEXEC);
    store_open(&image->sealed.store, root, store, geteuid(), &(struct failure){""});
    store_close(&image->sealed.store);
    return image;
}

void launch_prepare(const struct launch *launch) {
    tracer_prepare(launch->features, first_ancestor(launch->store));
}

void launch(const struct launch *launch, int *pid) {
    int gate[2];
    /*
     * The program's rdtsc must trap. The tracer's traps too, because a switch between a task that
     * traps and one that doesn't doubles the cost of a stop.
     */
    if (!allow_cycle_counter(false))
        abandon_run("can't trap reads of the cycle counter: %m; allow the prctl call");
    if (pipe2(gate, O_CLOEXEC) < 0 || (*pid = fork()) < 0)
        abandon_run("can't start %s: %m; raise `ulimit -u`", launch->program);
    if (*pid == 0) {
        close(gate[1]);
        exec_program(launch, gate[0]);
    }
    struct failure failure;
    struct image *image = image_new();
    SCOPED_FD process = process_open(*pid);
    if (!tracer_attach(process, image, &failure))
        abandon_run("%s", failure.message);
    image_release(image);
    (void)!write(gate[1], "", 1);
    close(gate[0]);
    close(gate[1]);
}

bool forbids_worker(const struct task *task, const struct asc_call *call) {
    bool asks =
        is_runtime_request(call, ASC_RECORDING) && call->arguments[1] == ASC_ASKS_FOR_WORKER;
    if (asks)
        tracee_answer(task->tid, ASC_RECORDING);
    return asks;
}
