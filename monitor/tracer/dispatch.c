/* Runs the features' hooks, and takes a stopped call through the list of features. */
#include "dispatch.h"

#include <errno.h>

#include "children.h"
#include "site_check.h"
#include "tracee.h"

static const struct feature *const *features;
static size_t count;

/* Both loops set `i` to each feature that has the hook. */
#define INWARD(i, hook)                                                                            \
    for (size_t i = 0; i < count; i++)                                                             \
        if (features[i]->hook)
#define OUTWARD(i, hook)                                                                           \
    for (size_t i = count; i-- > 0;)                                                               \
        if (features[i]->hook)

void features_use(const struct feature *const *list) {
    features = list;
    count = 0;
    while (list[count])
        count++;
}

bool features_admit(const struct admission_context *context, struct failure *failure) {
    INWARD (i, admit)
        if (!features[i]->admit(context, failure))
            return false;
    return true;
}

uint32_t features_capabilities(const struct image *first) {
    uint32_t mask = 0;
    INWARD (i, capabilities)
        mask |= features[i]->capabilities(first);
    return mask;
}

void features_add_calls(uint8_t set[ASC_NUMBER_COUNT / 8], const struct asc_header *header) {
    INWARD (i, calls)
        if (!header || features[i]->is_used_by(header))
            add_calls(set, features[i]->calls);
}

bool features_have_helper(helper_main *helper) {
    INWARD (i, helper)
        if (features[i]->helper == helper)
            return true;
    return false;
}

void features_stopped(struct task *task) {
    INWARD (i, stopped)
        features[i]->stopped(task);
}

bool call_stop_read(struct call_stop *stop) {
    if (stop->stage == CALL_UNREAD)
        stop->stage = tracee_read_request(stop->task->tid, &stop->call, &stop->filter_data)
                          ? CALL_READ
                          : CALL_UNREADABLE;
    return stop->stage != CALL_UNREADABLE;
}

/* Returns false if the call has been answered. */
static bool is_allowed(struct call_stop *stop) {
    struct task *task = stop->task;
    if (!call_stop_read(stop)) {
        tracee_answer(task->tid, -ENOSYS);
        return false;
    }
    if (features_answer_request(task, &stop->call))
        return false;
    if (is_runtime_request(&stop->call, ASC_ADMIT)) {
        child_admit(task, &stop->call);
        return false;
    }
    return site_check(task, &stop->call, stop->filter_data);
}

enum next_step call_stop_pass_on(struct call_stop *stop) {
    while (stop->next_feature < count) {
        const struct feature *feature = features[stop->next_feature++];
        enum next_step (*hook)(struct call_stop *) =
            stop->stage == CALL_ALLOWED ? feature->run_call : feature->intercept_call;
        if (hook)
            return hook(stop);
    }
    if (stop->stage == CALL_ALLOWED || !is_allowed(stop))
        return GO_ON;
    stop->stage = CALL_ALLOWED;
    stop->next_feature = 0;
    return call_stop_pass_on(stop);
}

enum next_step features_decide_call(struct task *task) {
    struct call_stop stop = {.task = task};
    enum next_step step = call_stop_pass_on(&stop);
    if (stop.stage == CALL_ALLOWED)
        call_starts_note(&task->restart.starts, &stop.call);
    return step;
}

bool features_answer_request(struct task *task, const struct asc_call *call) {
    INWARD (i, answer_request)
        if (features[i]->answer_request(task, call))
            return true;
    return false;
}

bool features_returned(struct task *task) {
    bool has_returned = true;
    OUTWARD (i, returned)
        has_returned = features[i]->returned(task, has_returned);
    return has_returned;
}

bool features_may_resume(struct task *task) {
    bool may_resume = true;
    OUTWARD (i, may_resume)
        may_resume = features[i]->may_resume(task, may_resume);
    return may_resume;
}

int features_filter_signal(struct task *task, int signal) {
    INWARD (i, take_signal)
        if (features[i]->take_signal(task, &signal))
            return signal;
    return restart_on_signal(&task->restart, task->tid, signal);
}

bool features_handle_interruptions(void) {
    INWARD (i, handles_interruptions)
        return true;
    return false;
}

void features_born(struct task *parent, struct task *child) {
    OUTWARD (i, born)
        features[i]->born(parent, child);
}

void features_executed(struct task *task) {
    INWARD (i, executed)
        features[i]->executed(task);
}

void features_gone(struct task *task) {
    INWARD (i, gone)
        features[i]->gone(task);
}

bool features_take_events(void) {
    bool has_any = false;
    INWARD (i, take_events)
        has_any |= features[i]->take_events();
    return has_any;
}

bool features_expect_events(void) {
    INWARD (i, expects_events)
        if (features[i]->expects_events())
            return true;
    return false;
}
