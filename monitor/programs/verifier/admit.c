#include "admit.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "admission/filter.h"
#include "base/daemonize.h"
#include "probe.h"
#include "shared/verdicts/setup.h"
#include "tracer/site_check.h"
#include "tracer/tracer.h"
#include "verify/fallback.h"
#include "verify/inspect.h"
#include "verify/sigsys.h"

/* To read, and to kill, a program that has changed its user. */
#define TRACER_CAPABILITIES (1u << CAP_SYS_PTRACE | 1u << CAP_DAC_READ_SEARCH | 1u << CAP_KILL)
/* To undo its changes with its own credentials, whatever those are, and to find other writers. */
#define UNDOING_CAPABILITIES                                                                       \
    (1u << CAP_SETUID | 1u << CAP_SETGID | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER |             \
     1u << CAP_CHOWN | 1u << CAP_FSETID | 1u << CAP_LEASE)

/* The tracer finds its tasks in /proc by number. */
static bool has_own_proc(const struct asc_request *request) {
    return process_status_field(ASC_PROCESS_FD, "Tgid") == request->pid;
}

static bool try_to_trace_program(void) {
    return ptrace(PTRACE_SEIZE, process_status_field(ASC_PROCESS_FD, "Tgid"), NULL, 0) == 0;
}

static bool gets_tracer(const struct image *image, const struct asc_request *request) {
    return image->needs_tracer || (image->expects_libraries && has_own_proc(request) &&
                                   probe_outcome(try_to_trace_program) == 0);
}

static bool admit(struct image *image, struct asc_reply *reply, const struct sock_filter **filter,
                  struct failure *failure) {
    static struct asc_compiler compiler;
    struct asc_request request;
    if (read(ASC_CHANNEL_FD, &request, sizeof request) != sizeof request)
        request.version = 0;
    if (!can_serve(request.version, failure))
        return false;
    if (!inspect_at_start(image, ASC_PROCESS_FD, request.preamble, geteuid(), failure))
        return false;
    fallback_log(image, request.pid);

    /* ascd sends only those here that need a tracer. */
    if (request.ticket)
        image_leave_to_kernel(image);
    else if (!gets_tracer(image, &request)) {
        reporter_prepare(image, &request, &reply->context);
        reply->filter_length = (uint32_t)asc_compile_filter(&compiler, &image->policy, filter);
        if (reply->filter_length > 0)
            return true;
    }
    if (!has_own_proc(&request))
        return fail(failure, "/proc belongs to another PID namespace; mount this namespace's own "
                             "(unshare --mount-proc)");
    image->policy.traced = true;
    reply->filter_length = (uint32_t)asc_compile_filter(&compiler, &image->policy, filter);
    prepare_to_linger();
    return checks_start_first(image, ASC_PROCESS_FD, (int)request.traces, failure) &&
           tracer_attach(ASC_PROCESS_FD, image, failure);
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
        keep_only(TRACER_CAPABILITIES | (image->pool ? UNDOING_CAPABILITIES : 0));

    if (!send_reply(ASC_CHANNEL_FD, &reply, filter))
        return EXIT_FAILURE;
    if (reply.answer == ASC_ADMITTED_AND_TRACED) {
        close(ASC_CHANNEL_FD);
        close(ASC_PROCESS_FD);
        tracer_run(enforce_hooks(image));
    }
    return EXIT_SUCCESS;
}
