/* Checks a starting program with the key, and sends it a filter or hands it over to the tracer. */
#include "admit.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "admission/filter.h"
#include "admission/landlock.h"
#include "admission/sigsys.h"
#include "base/attempt.h"
#include "handover.h"
#include "verify/inspect.h"
#include "verify/log.h"
#include "verify/tags.h"

static bool try_to_trace_program(void) {
    return ptrace(PTRACE_SEIZE, process_status_field(ASC_PROCESS_FD, "Tgid"), NULL, 0) == 0;
}

/* Returns the length of the filter, which is zero if the policy doesn't fit in one filter. */
static uint32_t compile_filter(const struct image *image, const struct sock_filter **filter) {
    static struct asc_compiler compiler;
    return (uint32_t)asc_compile_filter(&compiler, &image->layout.policy, filter);
}

static bool gets_tracer(const struct image *image, const struct asc_request *request) {
    /* ascd sends a program here with a ticket only if it needs a tracer. */
    if (request->ticket || image->layout.needs_tracer || asc_has_deep_rules(image_header(image)) ||
        asc_traces_signals(image_header(image)))
        return true;
    /* A stale start must be logged once, so we find out early who will finish it. */
    if (image->layout.fallback_cause && !compile_filter(image, &(const struct sock_filter *){NULL}))
        return true;
    return image->layout.expects_libraries && has_own_proc(request) &&
           attempt_in_child(try_to_trace_program) == 0;
}

static void equip_sigsys_handler(struct image *image, const struct asc_request *request,
                                 struct asc_context *context) {
    context->standard_error = image->standard_error;
    log_prepare(&image->sealed.store, context);
    asc_describe_code(&image->layout, image->program, context);
    asc_grant_handler(&image->layout, request, context, getppid());
}

/* For a program that needs the tracer, this returns only with a failure. */
static bool admit(struct asc_reply *reply, const struct sock_filter **filter,
                  struct failure *failure) {
    struct asc_request request;
    /* The request stays in the socket, in case the tracer has to answer it. */
    if (recv(ASC_CHANNEL_FD, &request, sizeof request, MSG_PEEK) != sizeof request)
        request.version = 0;
    struct image *image = image_new();
    if (!can_serve(request.version, failure) ||
        !inspect_at_start(image, ASC_PROCESS_FD, request.preamble, geteuid(), store_check_tags,
                          failure))
        return false;

    if (!gets_tracer(image, &request)) {
        log_open(&image->sealed.store);
        /* This comes first, because it may create the log that the filter then refers to. */
        fallback_log(image, request.pid);
        equip_sigsys_handler(image, &request, &reply->context);
        reply->filter_length = compile_filter(image, filter);
        if (reply->filter_length > 0)
            return true;
    }
    hand_over_to_tracer("admit", failure);
    return false;
}

int admit_main(void) {
    /* The program could otherwise open this process's memory, and read the key there. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return EXIT_FAILURE;

    static struct asc_reply reply = {.answer = ASC_ADMITTED};
    const struct sock_filter *filter = NULL;
    struct failure failure;
    bool is_sent = admit(&reply, &filter, &failure) ? answer_runtime(&reply, filter)
                                                    : refuse_runtime(&failure);
    return is_sent ? EXIT_SUCCESS : EXIT_FAILURE;
}
