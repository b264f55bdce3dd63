#include "admit.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "enforce.h"
#include "filter.h"
#include "inspect.h"
#include "reporter.h"
#include "tracer.h"

/* To read, and to kill, a program that has changed its user. */
#define TRACER_CAPABILITIES (1u << CAP_SYS_PTRACE | 1u << CAP_DAC_READ_SEARCH | 1u << CAP_KILL)

static void keep_only(uint32_t capabilities) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0}, kept[2] = {0};
    syscall(SYS_capget, &header, held);
    kept[0].permitted = kept[0].effective = held[0].permitted & capabilities;
    /* A service's filter may forbid capset, and most services have nothing to drop. */
    if ((held[0].permitted & ~capabilities || held[1].permitted) &&
        syscall(SYS_capset, &header, kept) < 0)
        _exit(EXIT_FAILURE);
}

/* Signals need nothing here: the runtime blocked them all, and they stay blocked. */
static void prepare_to_linger(void) {
    setsid();
    (void)!chdir("/");
    umask(0022);
    signal(SIGCHLD, SIG_DFL);
    /* The program's limits were not meant for a process that serves its whole tree. */
    static const unsigned limits[] = {RLIMIT_NOFILE, RLIMIT_CPU, RLIMIT_FSIZE};
    for (size_t i = 0; i < ASC_COUNT(limits); i++) {
        struct rlimit limit;
        if (setrlimit(limits[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0 &&
            getrlimit(limits[i], &limit) == 0)
            setrlimit(limits[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

static bool admit(struct image *image, struct asc_reply *reply, const struct sock_filter **filter,
                  struct failure *failure) {
    static struct asc_compiler compiler;
    struct asc_request request;
    if (read(ASC_CHANNEL_FD, &request, sizeof request) != sizeof request ||
        request.version != ASC_FORMAT_VERSION)
        return fail(failure, "the store's verifier doesn't know this program's format; upgrade "
                             "asc, or " REINSTALL);
    if (getppid() == 1)
        return fail(failure, "the program's first child becomes PID 1 of a new namespace, and that "
                             "would be the verifier; start the program inside it (unshare --fork)");
    if (!inspect_at_start(image, ASC_PROCESS_FD, request.preamble, geteuid(), failure))
        return false;

    /* ascd sends only those here that need a tracer. */
    if (request.ticket)
        image_leave_to_kernel(image);
    else if (!image->needs_tracer) {
        reporter_prepare(image, &request, &reply->context);
        reply->filter_length = (uint32_t)asc_compile_filter(&compiler, &image->policy, filter);
        if (reply->filter_length > 0)
            return true;
    }
    /* The tracer finds its tasks in /proc by number. */
    if (process_status_field(ASC_PROCESS_FD, "Tgid") != request.pid)
        return fail(failure, "/proc belongs to another PID namespace; mount this namespace's own "
                             "(unshare --mount-proc)");
    image->policy.traced = true;
    reply->filter_length = (uint32_t)asc_compile_filter(&compiler, &image->policy, filter);
    prepare_to_linger();
    return tracer_attach(ASC_PROCESS_FD, image, failure);
}

int admit_main(void) {
    /* Before the key is read: the program could otherwise open this process's memory. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return EXIT_FAILURE;

    static struct asc_reply reply;
    const struct sock_filter *filter = NULL;
    struct image *image = image_new();
    struct failure failure;
    if (!admit(image, &reply, &filter, &failure)) {
        reply = (struct asc_reply){.answer = ASC_REFUSED};
        __builtin_memcpy(reply.message, failure.message, sizeof reply.message);
    } else {
        reply.answer = image->policy.traced ? ASC_ADMITTED_AND_TRACED : ASC_ADMITTED;
    }
    /* Only after attaching: the kernel judges setuid children by the rights held at that time. */
    if (reply.answer == ASC_ADMITTED_AND_TRACED)
        keep_only(TRACER_CAPABILITIES);

    if (!send_reply(ASC_CHANNEL_FD, &reply, filter))
        return EXIT_FAILURE;
    if (reply.answer == ASC_ADMITTED_AND_TRACED) {
        close(ASC_CHANNEL_FD);
        close(ASC_PROCESS_FD);
        enforce(image);
    }
    return EXIT_SUCCESS;
}
