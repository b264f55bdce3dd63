/*
 * The program's side of admission. The runtime asks an ancestor's tracer and ascd, then tries to
 * check the program by itself, and last spawns a verifier. It installs the filter that it gets.
 */
#include "admit.h"

#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "admission/landlock.h"
#include "core/interception.h"
#include "detours/detours.h"
#include "landlock/landlock.h"
#include "loads/loads.h"
#include "recorder/start.h"
#include "self_admission.h"
#include "service/service.h"
#include "support/ancestors.h"
#include "verify/verify.h"

/* A constructor may have started threads. A process without any can't gain one during admission. */
static bool may_have_threads;

static void count_threads(void) {
    struct stat threads;
    /* /proc/self/task has two links, plus one for each thread. */
    may_have_threads = SYSCALL(stat, "/proc/self/task", &threads) < 0 || threads.st_nlink != 2 + 1;
}

static long set_filter(const struct sock_fprog *program) {
    /* Stock units allow prctl and forbid the seccomp call, but only that call reaches threads. */
    if (!may_have_threads)
        return SYSCALL(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program);
    /* Kernels before 5.16 would otherwise slow the program with Spectre mitigations. */
    return SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, program);
}

static void add_filter(struct sock_fprog program) {
    long result = set_filter(&program);
    if (result == -EACCES && give_up_new_privileges())
        result = set_filter(&program);
    if (result != 0)
        refuse(
            "", "the kernel refused the seccomp filter", result,
            "run `asc doctor`; a service or container must allow prctl, and seccomp for threads");
}

/* A process can have only 16 Landlock rulesets, and the same one again would add nothing. */
static bool has_entered_landlock(void) {
    return inherited_rules() & ASC_RULES_IN_LANDLOCK && loaded_table() &&
           has_inherited_rules_of(loaded_table());
}

static const struct asc_header *known_header(void) {
    return loaded_table() ? loaded_table()->header : own_header();
}

static void install_filter(struct admission *admission) {
    /* This comes after the spawns of helpers, which may need the key. */
    if (asc_key_standing(known_header()) == ASC_LACKS_KEY_FOR_GOOD)
        give_up_key(ASC_LACKS_KEY_FOR_GOOD);
    forget_layout();
    freeze_variables(has_detours() || has_load_checks());
    bool has_sigsys_handler = admission->reply.answer == ASC_ADMITTED;
    if (!has_entered_landlock())
        enter_landlock(has_sigsys_handler ? &admission->reply.context : NULL, add_filter);
    add_filter((struct sock_fprog){.len = (unsigned short)admission->reply.filter_length,
                                   .filter = admission->filter});
}

static struct asc_request own_request(uint64_t ticket, long access_logs) {
    return (struct asc_request){
        .version = ASC_FORMAT_VERSION,
        .pid = (int32_t)SYSCALL(getpid),
        .preamble = (uintptr_t)&preamble,
        .context = (uintptr_t)&context,
        .handler_site = handler_site(),
        .ticket = ticket,
        .access_logs = access_logs,
    };
}

static bool is_complete(const struct admission *admission, long size) {
    return size >= (long)sizeof admission->reply &&
           (size_t)size ==
               sizeof admission->reply + admission->reply.filter_length * sizeof *admission->filter;
}

static long request_admission(struct admission *admission, enum asc_admit_flags flags) {
    const struct asc_exec_patch *patch = pending_exec_patch();
    return SYSCALL(prctl, ASC_ADMIT, &preamble, admission, flags, handler_site(), patch) -
           ASC_ADMIT;
}

/* A tracer outlasts an upgrade of asc, and an older one would ignore these parts of a table. */
static void refuse_older_tracer(void) {
    const struct asc_header *header = known_header();
    if ((header->children || header->closed || asc_traces_signals(header)) && is_under_tracer() &&
        SYSCALL(prctl, ASC_LOADING, ASC_ASKS_IF_BOUNDING) != ASC_LOADING)
        refuse("", "an ancestor's tracer from an older asc can't enforce this program's policy", 0,
               "restart that ancestor, or start the program from outside its process tree");
}

/*
 * A process can have only one tracer, so a tracer that an ancestor started must do the admission.
 * Returns the tracer's answer, or a negative number if there is no tracer.
 */
static long ask_tracer(struct admission *admission, enum asc_admit_flags flags) {
    char *message = admission->reply.message;
    message[0] = '\0';
    admission->reply.answer = ASC_REFUSED;
    long answer = request_admission(admission, flags);
    if (answer == ASC_ADD_FILTER_AND_ASK_AGAIN) {
        require_same_share();
        install_filter(admission);
        flags |= ASC_HAS_ADDED_FILTER;
        answer = request_admission(admission, flags);
    }
    if (answer == ASC_REFUSED)
        pass_on_refusal(message);
    if (answer == ASC_ADMITTED_AND_TRACED && is_service_copy())
        require_redirects();
    return answer;
}

/*
 * A program with no rules for the kernel starts faster without ascd, unless an ancestor's rules
 * there might keep it from the store. An ancestor's tracer must not see the store being read.
 */
static bool needs_daemon(bool is_traced) {
    if (is_under_kernel_rules())
        return true;
    const struct asc_table *table = is_traced || !preamble.undo_offset ? NULL : sealed_table();
    return table ? rules_left_by_landlock(table) != NO_RULES : asc_has_deep_rules(own_header());
}

/* If ascd is gone, busy or silent, a verifier admits the program instead, which is no weaker. */
static void try_daemon(struct daemon *daemon, struct admission *admission) {
    bool has_reply = is_complete(
        admission, ask_daemon(daemon, own_request(0, -1), admission, sizeof *admission));
    if (has_reply && admission->reply.answer == ASC_REFUSED)
        pass_on_refusal(admission->reply.message);
    if (!has_reply || admission->reply.answer == ASC_DECLINED) {
        daemon->ticket = 0;
        leave_daemon(daemon);
        daemon->channel = -1;
    } else {
        require_same_share();
    }
}

static void ask_verifier(const struct verifier *verifier, struct admission *admission,
                         struct asc_request request) {
    /*
     * Yama lets only ancestors trace a process, unless the process names the tracer or an ancestor
     * of it.
     */
    SYSCALL(prctl, PR_SET_PTRACER, verifier->intermediate);
    SYSCALL(sendto, verifier->channel, &request, sizeof request, MSG_NOSIGNAL);
    long size = SYSCALL(read, verifier->channel, admission, sizeof *admission);
    SYSCALL(close, verifier->channel);
    SYSCALL(prctl, PR_SET_PTRACER, 0);

    struct asc_reply *reply = &admission->reply;
    require_answer(verifier, is_complete(admission, size));
    if (reply->answer == ASC_REFUSED) {
        reap_verifier(verifier);
        pass_on_refusal(reply->message);
    }
}

/* Returns whether the verifier stays as the tracer. */
static bool admit_by_verifier(struct admission *admission, const struct daemon *daemon,
                              const char *path, char **environment, long access_logs) {
    long process = open_own_process();
    /*
     * No signal handler may run in a child that shares this memory. The verifier keeps this mask.
     */
    uint64_t all = ~0ull, original;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &original, sizeof all);
    struct verifier verifier;
    spawn_verifier(&verifier, path, "admit", environment, process);
    SYSCALL(close, process);
    ask_verifier(&verifier, admission, own_request(daemon->ticket, access_logs));
    if (access_logs >= 0)
        SYSCALL(close, access_logs);
    require_same_share();

    bool is_traced = admission->reply.answer == ASC_ADMITTED_AND_TRACED;
    if (is_traced)
        leave_verifier(&verifier);
    else
        install_sigsys_handler(&admission->reply.context);
    /* This comes after the spawn, or the verifier would have inherited the program's rules. */
    leave_daemon(daemon);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &original, NULL, sizeof original);
    install_filter(admission);
    /* This comes last, so that the verifier exits while the kernel compiles the filter. */
    if (!is_traced)
        reap_verifier(&verifier);
    return is_traced;
}

/* Returns whether the policy is in force without a tracer, by ascd's filter or by our own. */
static bool admit_without_helper(struct admission *admission, const struct daemon *daemon,
                                 const struct process_start *start) {
    const struct circumstances circumstances = {.has_threads = may_have_threads,
                                                .has_ticket = daemon->ticket};
    if (daemon->ticket && admission->reply.answer == ASC_ADMITTED) {
        install_sigsys_handler(&admission->reply.context);
        set_load_reporter(KERNEL_LOGS);
    } else if (!admit_self(admission, start, circumstances)) {
        return false;
    }
    leave_daemon(daemon);
    install_filter(admission);
    close_zone();
    return true;
}

void admit(const struct process_start *start) {
    char **environment = start->environment;
    char path[VERIFIER_PATH_SIZE];
    struct admission admission;
    find_verifier(path);
    count_threads();
    bool is_encrypted = !preamble.undo_offset;
    long pager = is_encrypted ? map_decrypted_pages(path, environment, &admission.reply) : -1;
    long access_logs = RECORDS ? start_recording(path, environment) : -1;
    start_load_checks(start);
    if (is_service_copy())
        redirect_execs(start);
    give_up_key(ASC_LACKS_KEY_UNTIL_EXEC);
    refuse_older_tracer();
    struct daemon daemon = {.channel = -1};
    bool could_ask = has_daemon();
    long tracer_answer = ask_tracer(&admission, could_ask ? ASC_COULD_ASK_DAEMON : 0);
    if (could_ask && tracer_answer != ASC_ADMITTED_AND_TRACED &&
        needs_daemon(tracer_answer == ASC_ASK_DAEMON_FIRST))
        try_daemon(&daemon, &admission);

    bool is_traced = true;
    if (tracer_answer == ASC_ASK_DAEMON_FIRST) {
        leave_daemon(&daemon);
        ask_tracer(&admission, daemon.ticket ? ASC_HAS_TICKET : 0);
    } else if (tracer_answer != ASC_ADMITTED_AND_TRACED) {
        is_traced = !(access_logs < 0 && admit_without_helper(&admission, &daemon, start)) &&
                    admit_by_verifier(&admission, &daemon, path, environment, access_logs);
    }
    if (is_traced)
        set_load_reporter(TRACER_REPORTS);
    /*
     * The tracer sets up its argument buffer, and begins the epochs, at the next call that it sees.
     */
    if (is_traced && (!daemon.ticket || own_header()->check_count))
        SYSCALL(prctl, ASC_ADMIT, &preamble, &admission, ASC_HAS_ADDED_FILTER);
    if (is_encrypted)
        start_paging(pager);
    if (RECORDS && is_traced)
        show_log_to_tracer();
}
