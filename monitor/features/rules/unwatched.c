/* Decides which opens need no stop at their return, and catches up with them afterwards. */
#include "unwatched.h"

#include <sys/prctl.h>

#include "retry.h"
#include "states.h"
#include "tracer/schedule.h"
#include "tracer/tracee.h"

/* The filter that a hardened child adds just before its admission is asc's, and doesn't count. */
static bool *has_own_filter(struct image *image) {
    static struct attachment_key key = {.destroy = free};
    struct {
        bool as_plain, as_admitted;
    } *has = attachment_ensure(&image->attachments, &key, sizeof *has);
    return image->admitted ? &has->as_admitted : &has->as_plain;
}

/*
 * The call seems to come from the trampoline. A filter of the program's own may kill for that, and
 * the kernel verifier would not find the caller.
 */
static bool is_site_checked_again(const struct task *task) {
    FOR_EACH_BINDING (binding, task->group)
        if (binding->image->has_rules_in_kernel)
            return true;
    return *has_own_filter(task->image);
}

bool unwatched_start(struct task *task, const struct asc_call *replacement) {
    struct pending_call *pending_call = pending_call_find(task);
    if (!pending_call->uses_openat2 || task->group->holder == task || task->restart.active ||
        states_need_result(task) || is_site_checked_again(task))
        return false;
    struct trampoline_record record = {.call = pending_call->call};
    retry_list_errors(pending_call, record.errors);
    if (!slot_put_record(&pending_call->slot, &record, &pending_call->trampoline))
        return false;
    trampoline_enter(task->tid, pending_call->trampoline, replacement);
    pending_call->stage = UNWATCHED;
    return true;
}

static struct pending_call *unwatched_open_of(const struct task *task) {
    struct pending_call *pending_call = pending_call_find(task);
    return pending_call && pending_call->stage == UNWATCHED ? pending_call : NULL;
}

static void prepare_repetition(struct pending_call *pending_call, int64_t result) {
    retry_prepare(pending_call->task, result);
    pending_call->is_repeating = true;
}

void unwatched_end(struct task *task) {
    struct pending_call *pending_call = unwatched_open_of(task);
    if (!pending_call)
        return;
    int64_t result = 0;
    enum trampoline_progress progress =
        trampoline_leave(task->tid, pending_call->trampoline, &pending_call->call, &result);
    /* An outer feature has asked for this stop, so the call ends like any that is watched. */
    if (progress == TRAMPOLINE_RETURNING && task->awaits_return) {
        pending_call->stage = RUNNING;
        return;
    }
    pending_call_end(pending_call);
    if (progress == TRAMPOLINE_REPEATING)
        prepare_repetition(pending_call, result);
    else if (progress == TRAMPOLINE_RETURNING && retry_prepare(task, result))
        pending_call_repeat(pending_call);
}

void unwatched_end_at_call(struct call_stop *stop) {
    struct pending_call *pending_call = unwatched_open_of(stop->task);
    if (!pending_call)
        return;
    pending_call_end(pending_call);
    int64_t result;
    if (!call_stop_read(stop) ||
        !trampoline_repeats(pending_call->trampoline, &pending_call->call, &stop->call, &result))
        return;
    stop->call = pending_call->call;
    tracee_replace_call(stop->task->tid, &stop->call);
    prepare_repetition(pending_call, result);
}

bool unwatched_has_returned(const struct pending_call *pending_call) {
    struct task *task = pending_call->task;
    if (pending_call->stage != UNWATCHED)
        return false;
    /* A thread that sleeps in another call is left alone, since a stop would interrupt that. */
    struct asc_call call;
    if (task->activity == TASK_DEFERRED ||
        (read_blocking_call(task->tid, &call) && call.number != ASC_NR_openat2))
        return true;
    schedule_interrupt(task);
    return false;
}

bool unwatched_prepare_for(struct task *task, const struct asc_call *call) {
    if (call->number != ASC_NR_seccomp &&
        (call->number != ASC_NR_prctl || (uint32_t)call->arguments[0] != PR_SET_SECCOMP))
        return true;
    *has_own_filter(task->image) = true;
    /* The new filter may also bind a sibling whose open is about to meet the filters again. */
    bool have_returned = true;
    FOR_EACH_MEMBER (sibling, task->group)
        if (unwatched_open_of(sibling))
            have_returned &= unwatched_has_returned(unwatched_open_of(sibling));
    return have_returned;
}
