/*
 * asc-tandem is the native half of `asc tandem`, `asc record` and `asc replay`. It forks one tracer
 * for the live program and one for the second, or just one of them with a trace, and supervises
 * them.
 */
#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "comparator.h"
#include "features/children/exec_list.h"
#include "features/loads/loads.h"
#include "features/replay/affinity.h"
#include "features/replay/record_session.h"
#include "features/replay/ring.h"
#include "features/replay/standard_streams.h"
#include "features/replay/trace_file.h"
#include "features/rules/rules.h"
#include "features/scans/scans.h"
#include "features/signals/signals.h"
#include "features/variables/variables.h"
#include "report.h"
#include "rewrites.h"

#define MILLISECOND 1000000ull
#define USAGE                                                                                      \
    "usage: asc-tandem -o REPORT_FD -s STORE [-l LIVE] [-f SECOND] [-t TRACE_FD] [-k] [-p MS] "    \
    "[-w MS] [-r RULE [-c CONDITION]...]... -- WORD...\nThe asc command runs this itself.\n"

static struct launch live, second;
static struct record_options record_options;
static struct replay_options replay_options = {.comparator = &tandem_comparator};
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
            record_options.is_in_lockstep = true;
            break;
        case 'p':
            record_options.stall_timeout = strtoull(optarg, NULL, 10) * MILLISECOND;
            break;
        case 'w':
            replay_options.timeout = strtoull(optarg, NULL, 10) * MILLISECOND;
            break;
        case 'r':
            if (!rewrites_add(optarg))
                return false;
            break;
        case 'c':
            if (!rewrites_add_condition(optarg))
                return false;
            break;
        default:
            return false;
        }
    }
    struct launch *first = live.program ? &live : &second;
    first->argv = arguments + optind;
    live.environment = environ;
    trace = trace_number ? adopt(trace_number, live.program ? "w" : "r") : NULL;
    /* A run takes exactly two of a live program, a second program and a trace. */
    return report && live.store && optind < count &&
           !!live.program + !!second.program + !!trace == 2;
}

/* A recorded program is held to its policy. It can't be encrypted or have its epochs replayed. */
static const struct feature *const record_features[] = {
    &record_feature,    &variables_feature, &loads_feature, &scans_feature,
    &exec_list_feature, &signals_feature,   &rules_feature, NULL,
};

/* Replayed calls don't really run, but the runtime still expects answers to its requests. */
static const struct feature *const replay_features[] = {
    &replay_feature,
    &variables_feature,
    &loads_feature,
    NULL,
};

static _Noreturn void record(void) {
    live.features = record_features;
    record_options.sink = trace ? trace_file_sink(trace) : ring_sink();
    int status = record_program(&live, &record_options);
    if (trace)
        report_end(status);
    _exit(AGREED);
}

static _Noreturn void replay(void) {
    replay_options.source = trace ? trace_file_source(trace) : ring_source();
    replay_options.shows_output = trace != NULL;
    if (!trace)
        leave_streams_to_program();
    /* In lockstep, a look ahead would let the live side go on. */
    report_to(report, record_options.is_in_lockstep ? NULL : replay_options.source);
    second.features = replay_features;
    replay_program(&second, &replay_options);
    _exit(ABANDONED);
}

static pid_t spawn(void (*job)(void)) {
    pid_t supervisor = getpid(), child = fork();
    if (child < 0)
        abandon_run("can't start a tracer: %m; raise `ulimit -u`");
    if (child > 0)
        return child;
    /* The supervisor may have ended before this process could ask for the signal. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor)
        job();
    _exit(ABANDONED);
}

/*
 * Forwards signals to the live program, and returns the worst outcome of the two tracers. Returning
 * early kills both tracers and their programs. The live program outlives a deviation, except in
 * lockstep.
 */
static int supervise(pid_t record_side, pid_t replay_side, const sigset_t *signals) {
    int worst = AGREED, status;
    for (siginfo_t information; record_side || replay_side;) {
        pid_t child = waitpid(-1, &status, WNOHANG);
        if (child <= 0) {
            /* The terminal's signals reach the program by themselves. */
            int signal = sigwaitinfo(signals, &information);
            if (signal > 0 && signal != SIGCHLD && information.si_code <= 0 && record_side &&
                *record_options.pid)
                kill(*record_options.pid, signal);
            else if (!record_side && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP ||
                                      signal == SIGQUIT))
                return ABANDONED;
            continue;
        }
        int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : ABANDONED;
        worst = outcome > worst ? outcome : worst;
        if (outcome != AGREED && (child == record_side || record_options.is_in_lockstep))
            return worst;
        if (child == replay_side && !trace)
            ring_close();
        if (child == record_side)
            record_side = 0;
        else
            replay_side = 0;
    }
    return worst;
}

int main(int count, char **arguments) {
    if (!read_options(count, arguments)) {
        fputs(USAGE, stderr);
        return ABANDONED;
    }
    report_to(report, NULL);
    live.signals = own_inherited_signals();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    record_options.pid = mmap(NULL, sizeof *record_options.pid, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sodium_init() < 0 || record_options.pid == MAP_FAILED || (!trace && !ring_create()))
        abandon_run("there is no memory for the records; raise `ulimit -v`");
    affinity_choose(1);
    pid_t replay_side = second.program ? spawn(replay) : 0;
    affinity_choose(0);
    pid_t record_side = live.program ? spawn(record) : 0;
    leave_streams_to_program();
    return supervise(record_side, replay_side, &all);
}
