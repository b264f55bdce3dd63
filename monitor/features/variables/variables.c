/* Answers the recorder's notices, and sends a thread to its hook before a sensitive call. */
#include "variables.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "core/abi_x86_64.h"
#include "core/access_log.h"
#include "tracer/bindings.h"
#include "tracer/children.h"
#include "tracer/refuse.h"
#include "tracer/tracee.h"

/*
 * This is a sensitive call that waits for the access log to be checked. Other threads never stop
 * writing, so the call waits only for what was in the log when it was made.
 */
struct held {
    struct asc_call call;
    uint64_t written[ASC_LANES];
    uint64_t signal_mask; /* This mask is restored when the thread is back from the hook. */
};

/* An image's runtime tells the tracer these addresses of its recorder before `main`. */
struct recorder_addresses {
    uint64_t access_log, held_hook, site;
};

/* A task has the call that it was last sent back from, and an image has its recorder. */
static struct attachment_key held_key = {.destroy = free}, recorder_key = {.destroy = free};

/* The program supplies all these details. It gains nothing by lying, except its own refusal. */
static void explain_failure(struct task *task, const struct asc_call *notice) {
    uint64_t verdict = notice->arguments[2];
    struct asc_corruption corruption;
    struct refusal refusal = {.violation =
                                  verdict == ASC_VIOLATES_WORKER || verdict == ASC_VIOLATES_CAPACITY
                                      ? (enum asc_verdict)verdict
                                      : ASC_VIOLATES_DATA};
    if (!tracee_read_memory(task->tid, notice->arguments[3], &refusal.call, sizeof refusal.call))
        refusal.call = *notice;
    if (tracee_read_memory(task->tid, notice->arguments[4], &corruption, sizeof corruption)) {
        corruption.variable[ASC_NAME_SIZE - 1] = corruption.load[ASC_NAME_SIZE - 1] = '\0';
        refusal.details.corruption = &corruption;
    }
    if (!refuse(task, task->image, &refusal))
        tracee_answer(task->tid, ASC_RECORDING);
}

static bool answer_notice(struct task *task, const struct asc_call *call) {
    if (!is_runtime_request(call, ASC_RECORDING))
        return false;
    struct image *image = task->image;
    bool records = image->admitted && image_header(image)->recording;
    uint64_t notice = call->arguments[1];
    if (records && notice == ASC_CHECK_HAS_FAILED) {
        explain_failure(task, call);
        return true;
    }
    if (records && notice == ASC_ACCESS_LOG_IS_AT) {
        struct recorder_addresses *recorder =
            attachment_ensure(&image->attachments, &recorder_key, sizeof *recorder);
        /* Only the first notice counts, because it comes before `main`. */
        if (!recorder->access_log)
            *recorder = (struct recorder_addresses){.access_log = call->arguments[2],
                                                    .held_hook = call->arguments[3],
                                                    .site = call->arguments[4]};
    }
    tracee_answer(task->tid, notice != ASC_ASKS_FOR_WORKER       ? -EINVAL
                             : bindings_are_guarded(task->group) ? ASC_RECORDING
                                                                 : ASC_ADMIT);
    return true;
}

static bool has_passed(const struct asc_progress *progress, const struct held *held) {
    for (size_t i = 0; i < ASC_LANES; i++)
        if (asc_lane_passed(&progress->lanes[i]) <
            (held ? held->written[i] : progress->lanes[i].written))
            return false;
    return true;
}

/* Returns true if the call can't run yet. The thread is then on its way to the hook, or refused. */
static bool holds(struct task *task, const struct asc_call *call) {
    const struct image *image = task->image;
    const struct recorder_addresses *recorder = attachment_get(&image->attachments, &recorder_key);
    if (!recorder || !recorder->access_log || call->site == recorder->site ||
        task->restart.active || !asc_has_number(image_header(image)->sensitive, call->number))
        return false;
    SCOPED_MEMORY struct held *earlier = attachment_take(&task->attachments, &held_key);
    if (earlier)
        ptrace(PTRACE_SETSIGMASK, task->tid, sizeof earlier->signal_mask, &earlier->signal_mask);

    static struct asc_progress progress;
    /* The alarm is raised before a lane moves on, so it is read again after the lanes. */
    if (!tracee_read_memory(task->tid, recorder->access_log, &progress, sizeof progress) ||
        !tracee_read_memory(task->tid, recorder->access_log + offsetof(struct asc_progress, alarm),
                            &progress.alarm, sizeof progress.alarm))
        return image_header(image)->flags & ASC_FLAG_HOLDS && errno != ESRCH &&
               refuse(task, image,
                      &(struct refusal){.call = *call, .violation = ASC_VIOLATES_UNREADABLE});

    bool is_back = earlier && asc_equal(&earlier->call, call, sizeof *call);
    if (progress.alarm.cause == ASC_QUIET &&
        (has_passed(&progress, NULL) || (is_back && has_passed(&progress, earlier))))
        return false;

    /* The thread does the checking, so that the tracer never waits for the access log's lock. */
    struct held *held = attachment_set(&task->attachments, &held_key, allocate(sizeof *held));
    held->call = *call;
    for (size_t i = 0; i < ASC_LANES; i++)
        held->written[i] = progress.lanes[i].written;
    /* Signals are blocked, since libc ignores a cancellation that finds the thread in the hook. */
    ptrace(PTRACE_GETSIGMASK, task->tid, sizeof(uint64_t), &held->signal_mask);
    ptrace(PTRACE_SETSIGMASK, task->tid, sizeof(uint64_t), &(uint64_t){UINT64_MAX});
    tracee_send_to_hook(task->tid, call, recorder->held_hook);
    return true;
}

static enum next_step run_call(struct call_stop *stop) {
    return holds(stop->task, &stop->call) ? GO_ON : call_stop_pass_on(stop);
}

const struct feature variables_feature = {
    .answer_request = answer_notice,
    .run_call = run_call,
};
