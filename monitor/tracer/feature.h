/*
 * A feature is a table of hooks. Each executable gives the tracer an ordered list of such tables,
 * and the tracer knows no feature by name. Every hook is optional. A feature keeps its state in
 * the attachments of a task, a group or an image, as base/attachments.h describes.
 *
 * A feature sees only the calls that the filter sends to the tracer. To see a call that the policy
 * allows, it must have core/interception.c select that call.
 *
 * The list is like a set of nested wrappers, with the first feature outermost. A call goes inward:
 *
 *     intercept_call of each feature, first to last
 *     answer_request of each feature, first to last
 *     the tracer's own admission of hardened children, and its site check
 *     run_call of each feature, first to last
 *     the kernel
 *
 * What comes back from the kernel goes outward, so `returned`, `may_resume` and `born` run from
 * last to first. All other hooks run from first to last.
 *
 * To add a feature, make a directory in monitor/features with a DEPS file and such a table, and
 * put the table in the list in programs/tracer/main.c. If the feature should also apply to a
 * program that is being recorded, put it in the list in programs/tandem/main.c too.
 */
#pragma once

#include "tasks.h"

enum next_step {
    GO_ON,           /* The task resumes. The call runs, unless a hook has used tracee_answer. */
    REPORT_RETURN,   /* The task resumes, and `returned` runs when the call returns. */
    ASK_AGAIN_LATER, /* The task stays stopped. After the next event, the list starts again. */
};

/* A task that the filter has stopped at a call, and how far that call has got through the list. */
struct call_stop {
    struct task *task;
    /* These two are valid once call_stop_read has succeeded, and so always in `run_call`. */
    struct asc_call call;
    uint32_t filter_data; /* This is the SECCOMP_RET_DATA of the filter that stopped the call. */

    /* Only the tracer uses the remaining fields. */
    enum { CALL_UNREAD, CALL_UNREADABLE, CALL_READ, CALL_ALLOWED } stage;
    size_t next_feature;
};

/* Fills in `call` and `filter_data`, unless that is done. It fails if the task has been killed. */
bool call_stop_read(struct call_stop *stop);
/* Hands the call to the rest of the list, and returns its decision. A hook may do this once. */
enum next_step call_stop_pass_on(struct call_stop *stop);

/* A hardened program whose seal and libraries have been checked, and which waits to be admitted. */
struct admission_context {
    struct image *image;
    int tid;
    int process; /* This is a descriptor of its /proc/PID. */
    uint64_t preamble;
    int access_logs; /* This is the program's own descriptor of its access logs, or -1. */
    /* This is the program that started the tracer, or NULL if `image` is that program. */
    const struct image *ancestor;
    /* The image brings rules or checks that don't bind its process yet (see bindings.h). */
    bool adds_binding;
};

/* A helper process serves the hardened program that has this thread and this preamble. */
struct helper_request {
    int tid;
    uint64_t preamble;
    int64_t argument;
};

/*
 * Is the main function of a helper process. It has a socket to the tracer at ASC_CHANNEL_FD, and
 * the program's /proc/PID at ASC_PROCESS_FD. It must not trust the request (see spawner.h).
 */
typedef int helper_main(const struct helper_request *request);

#define END_OF_CALLS UINT32_MAX

static inline void add_calls(uint8_t set[ASC_NUMBER_COUNT / 8], const uint32_t *calls) {
    for (; *calls != END_OF_CALLS; calls++)
        asc_add_number(set, *calls);
}

struct feature {
    /* Prepares for a program before its `main`. A failure refuses the start. */
    bool (*admit)(const struct admission_context *context, struct failure *failure);
    /* Returns a mask of the capabilities that the tracer must keep for its first program. */
    uint32_t (*capabilities)(const struct image *first);
    /*
     * The feature makes these system calls beyond the tracer's own, for a program of which
     * `is_used_by` is true. The list ends with END_OF_CALLS. See own_filter.h.
     */
    const uint32_t *calls;
    bool (*is_used_by)(const struct asc_header *header);
    /* The feature may pass this to spawn_helper, for a hardened child. */
    helper_main *helper;

    /*
     * Runs at each stop that neither `intercept_call` nor `executed` reports, before anything has
     * read the task's registers.
     */
    void (*stopped)(struct task *task);

    /*
     * Sees a call before the site check. To let the call go further, return the result of
     * call_stop_pass_on. A hook that doesn't call it bypasses the site check and later features.
     */
    enum next_step (*intercept_call)(struct call_stop *stop);
    /* Answers a prctl by which asc's runtime asks for this feature. Returns false for any other. */
    bool (*answer_request)(struct task *task, const struct asc_call *call);
    /* Is like intercept_call, for a call that the site check has allowed. */
    enum next_step (*run_call)(struct call_stop *stop);

    /*
     * `returned` and `may_resume` each pass a flag from the last feature to the first. The flag
     * starts as true. A hook that has no reason to change it returns it as it is.
     *
     * `returned` runs when a call returns, if any feature has asked for that with REPORT_RETURN.
     * False means that a feature has rewound the task, which will make its call again.
     */
    bool (*returned)(struct task *task, bool has_returned);
    /*
     * Runs after `returned`, before a signal's delivery, and at a task's start and end. False keeps
     * the task there, like ASK_AGAIN_LATER.
     */
    bool (*may_resume)(struct task *task, bool may_resume);

    /*
     * Returns true to take charge of a signal, and may then change it, or set it to zero to drop
     * it. Under ptrace, even an ignored signal interrupts a call. A feature that takes such a
     * signal must continue the call itself, as restart.h otherwise does.
     */
    bool (*take_signal)(struct task *task, int *signal);
    /* If this is set, the feature, not restart.c, continues calls that the tracer interrupts. */
    bool handles_interruptions;

    /* Runs for a new thread or process, before it starts. The parent is stopped in its call. */
    void (*born)(struct task *parent, struct task *child);
    /* Runs after a successful exec, instead of `returned`. The task then gets an empty image. */
    void (*executed)(struct task *task);
    /* Runs once the task has ended, before its attachments are destroyed. */
    void (*gone)(struct task *task);

    /*
     * Handles events other than ptrace stops, such as a scan's verdict. Returns true if a task that
     * was kept stopped may now be able to go on.
     */
    bool (*take_events)(void);
    /* While this is true, the tracer doesn't exit, and wakes at SIGIO and at least each second. */
    bool (*expects_events)(void);
};
