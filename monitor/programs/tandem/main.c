/* asc-tandem: the native half of `asc tandem`, `asc record` and `asc replay`. */
#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "comparator.h"
#include "features/replay/affinity.h"
#include "features/replay/circumstances.h"
#include "features/replay/recorder.h"
#include "features/replay/ring.h"
#include "features/replay/trace_file.h"
#include "features/rules/rules.h"
#include "features/scans/scans.h"
#include "features/variables/variables.h"
#include "report.h"
#include "rewrites.h"

#define MILLISECOND 1000000ull
#define USAGE                                                                                      \
    "usage: asc-tandem -o REPORT_FD -s STORE [-l LIVE] [-f SECOND] [-t TRACE_FD] [-k] [-p MS] "    \
    "[-w MS] [-r RULE [-c CONDITION]...]... -- WORD...\nThe asc command runs this itself.\n"

static struct launch live, second;
static struct recording recording;
static struct following following = {.referee = &tandem_referee};
static FILE *report, *trace;

static FILE *adopt(const char *number, const char *mode) {
    int fd = atoi(number);
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? NULL : fdopen(fd, mode);
}

static bool read_options(int count, char **arguments) {
    const char *trace_number = NULL;
    for (int option; (option = getopt(count, arguments, "+o:s:l:f:t:kp:w:r:c:")) != -1;) {
        switch (option) {
        case 'o':
            report = adopt(optarg, "w");
            break;
        case 's':
            live.store = second.store = optarg;
            break;
        case 'l':
            live.program = optarg;
            break;
        case 'f':
            second.program = optarg;
            break;
        case 't':
            trace_number = optarg;
            break;
        case 'k':
            recording.is_in_lockstep = true;
            break;
        case 'p':
            recording.patience = strtoull(optarg, NULL, 10) * MILLISECOND;
            break;
        case 'w':
            following.timeout = strtoull(optarg, NULL, 10) * MILLISECOND;
            break;
        default:
            if (!(option == 'r' ? rewrites_add(optarg)
                                : option == 'c' && rewrites_add_condition(optarg)))
                return false;
        }
    }
    (live.program ? &live : &second)->words = arguments + optind;
    live.environment = environ;
    trace = trace_number ? adopt(trace_number, live.program ? "w" : "r") : NULL;
    return report && live.store && optind < count &&
           !!live.program + !!second.program + !!trace == 2;
}

/* A recorded program is held to its policy. It can't be encrypted or have its epochs replayed. */
static const struct feature *const recording_features[] = {
    &recorder_feature, &variables_feature, &scans_feature, &rules_feature, NULL,
};

/* A follower's calls don't really run, but its runtime still expects answers to its requests. */
static const struct feature *const following_features[] = {
    &follower_feature,
    &variables_feature,
    NULL,
};

static _Noreturn void record(void) {
    live.features = recording_features;
    recording.sink = trace ? trace_file_sink(trace) : ring_sink();
    int status = record_program(&live, &recording);
    if (trace)
        report_end(status);
    _exit(AGREED);
}

static _Noreturn void replay(void) {
    following.source = trace ? trace_file_source(trace) : ring_source();
    if (!(following.shows_output = trace))
        leave_streams_to_program();
    /* In lockstep, a look ahead would let the live side go on. */
    report_to(report, recording.is_in_lockstep ? NULL : following.source);
    second.features = following_features;
    follow(&second, &following);
    _exit(ABANDONED);
}

static pid_t spawn(void (*job)(void)) {
    pid_t supervisor = getpid(), child = fork();
    if (child < 0)
        abandon_run("can't start a tracer: %m; raise `ulimit -u`");
    if (child > 0)
        return child;
    /* The run may be over before this process has had its first turn. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor)
        job();
    _exit(ABANDONED);
}

/* Each tracer takes its tree with it, so this one decides who outlives whom. */
static int supervise(pid_t recorder, pid_t follower, const sigset_t *signals) {
    int worst = AGREED, status;
    for (siginfo_t information; recorder || follower;) {
        pid_t child = waitpid(-1, &status, WNOHANG);
        if (child <= 0) {
            /* The terminal's signals reach the program by themselves. */
            int signal = sigwaitinfo(signals, &information);
            if (signal > 0 && signal != SIGCHLD && information.si_code <= 0 && recorder &&
                *recording.pid)
                kill(*recording.pid, signal);
            else if (!recorder && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP ||
                                   signal == SIGQUIT))
                return ABANDONED;
            continue;
        }
        int ending = WIFEXITED(status) ? WEXITSTATUS(status) : ABANDONED;
        worst = ending > worst ? ending : worst;
        if (ending != AGREED && (child == recorder || recording.is_in_lockstep))
            return worst;
        if (child == follower && !trace)
            ring_close();
        *(child == recorder ? &recorder : &follower) = 0;
    }
    return worst;
}

int main(int count, char **arguments) {
    if (!read_options(count, arguments))
        return fputs(USAGE, stderr), ABANDONED;
    report_to(report, NULL);
    live.signals = own_inheritance();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    recording.pid = mmap(NULL, sizeof *recording.pid, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sodium_init() < 0 || recording.pid == MAP_FAILED || (!trace && !ring_create()))
        abandon_run("there is no memory for the records; raise `ulimit -v`");
    placement_choose(1);
    pid_t follower = second.program ? spawn(replay) : 0;
    placement_choose(0);
    pid_t recorder = live.program ? spawn(record) : 0;
    leave_streams_to_program();
    return supervise(recorder, follower, &all);
}
