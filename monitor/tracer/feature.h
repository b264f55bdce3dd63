/*
 * A feature is a table of hooks. Each executable gives the tracer an ordered list of such tables,
 * and the tracer knows no feature by name. Every hook is optional. A feature keeps its state in
 * the attachments of a task, a group or an image, as base/attachments.h describes.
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
    GO_ON,           /* The task resumes. If a hook has answered the call, the kernel skips it. */
    REPORT_RETURN,   /* The task resumes, and `returned` runs when the call returns. */
    ASK_AGAIN_LATER, /* The task stays stopped, and all hooks run again after the next event. */
};

/* A task that the filter has stopped at a call, and how far that call has got through the list. */
struct call_stop {
    struct task *task;
    /* These two are valid once call_stop_read has succeeded, and so always in `run_call`. */
    struct asc_call call;
    uint32_t filter_data;

    /* The rest is the tracer's. */
    enum { CALL_UNREAD, CALL_UNREADABLE, CALL_READ, CALL_ALLOWED } stage;
    size_t next_feature;
};

/* Fetches the call, at most once for each stop. It fails if the task has been killed. */
bool call_stop_read(struct call_stop *stop);
/* Hands the call to the rest of the list, and returns its decision. A hook may do this once. */
enum next_step call_stop_pass_on(struct call_stop *stop);

/* A hardened program that has passed its inspection, and waits for the tracer's answer. */
struct admission_context {
    struct image *image;
    int process;     /* This is a descriptor of its /proc/PID. */
    int access_logs; /* This is the program's own descriptor of its access logs, or -1. */
    /* This program started the tracer. It is NULL while that program itself is being admitted. */
    const struct image *ancestor;
    /* Its rules or checks are new to its group. That is not so if it has executed itself. */
    bool adds_binding;
};

struct feature {
    /* Prepares for a program before its `main`. A failure refuses the start. */
    bool (*admit)(const struct admission_context *context, struct failure *failure);
    /* Returns a mask of the capabilities that the tracer must keep for its first program. */
    uint32_t (*capabilities)(const struct image *first);

    /* Sees a call before the site check. It decides by itself, or calls call_stop_pass_on. */
    enum next_step (*intercept_call)(struct call_stop *stop);
    /* Returns true if the call was a runtime's request to this feature, which it has answered. */
    bool (*answer_request)(struct task *task, const struct asc_call *call);
    /* Is like intercept_call, for a call that the site check has allowed. */
    enum next_step (*run_call)(struct call_stop *stop);

    /*
     * The next two take the result of the features inside them, which starts as true, and return
     * the result for those outside.
     *
     * `returned` runs after any feature's REPORT_RETURN. False means that the task has been set
     * back to make its call again.
     */
    bool (*returned)(struct task *task, bool has_returned);
    /*
     * Runs after `returned`, before a signal's delivery, and at a task's start and end. False keeps
     * the task there, like ASK_AGAIN_LATER.
     */
    bool (*may_resume)(struct task *task, bool may_resume);

    /*
     * Returns true to take charge of a signal, and may then change it, or set it to zero to drop
     * it. Such a feature must itself hide the ignored signals that tracing lets through
     * (restart.h).
     */
    bool (*take_signal)(struct task *task, int *signal);
    /* The feature also sees to the calls that the tracer interrupts, which restart.c would do. */
    bool handles_interruptions;

    /* Runs before the child does. The parent is still stopped in its call. */
    void (*born)(struct task *parent, struct task *child);
    /* Runs in the place of `returned`. The task then gets a new image, which has no policy. */
    void (*executed)(struct task *task);
    /* Runs once the task has ended, before its attachments are destroyed. */
    void (*gone)(struct task *task);

    /* Handles what is not a stop, such as a verdict. Returns true if a deferred task may go on. */
    bool (*take_events)(void);
    /* While this holds, the tracer stays, and wakes at SIGIO and at least once a second. */
    bool (*expects_events)(void);
};
