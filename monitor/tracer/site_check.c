#include "site_check.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "admission/filter.h"
#include "children.h"
#include "features/epochs/epochs.h"
#include "features/paging/paging.h"
#include "features/rules/pin.h"
#include "features/rules/rules.h"
#include "features/scans/scans.h"
#include "features/variables/variables.h"
#include "refuse.h"
#include "tracee.h"
#include "verify/inspect.h"

static struct image *ancestor;

static enum asc_verdict judge(struct task *task, const struct asc_call *call) {
    if (!task->image->admitted)
        return asc_check_plain(call, bindings_are_guarded(task->group) ||
                                         bindings_have_checks(task->group));
    enum asc_verdict verdict = asc_check(&task->image->policy, call);
    if (verdict != ASC_VIOLATES_SITE && verdict != ASC_VIOLATES_NUMBER &&
        verdict != ASC_VIOLATES_ARGUMENT)
        return verdict;
    /* A library may have been loaded there since, perhaps in the place of another. */
    SCOPED_FD process = process_open(task->tid);
    verdict = inspect_site(task->image, process, call->site);
    return verdict == ASC_ALLOWED ? asc_check(&task->image->policy, call) : verdict;
}

static enum next_step answer(const struct task *task, int error) {
    tracee_answer(task->tid, -error);
    return GO_ON;
}

/* libseccomp and others learn which flags the kernel knows from calls that can add no filter. */
static bool is_seccomp_probe(const struct asc_call *call) {
    uint32_t operation = (uint32_t)call->arguments[0];
    return call->number == ASC_NR_seccomp && operation <= SECCOMP_GET_NOTIF_SIZES &&
           (operation != SECCOMP_SET_MODE_FILTER || !call->arguments[2]);
}

/* We ask in the task's place, since it may have mapped a filter at address zero. */
static int error_of_probe(const struct asc_call *call) {
    return syscall(SYS_seccomp, call->arguments[0], call->arguments[1], NULL) < 0 ? errno : 0;
}

/* The checks come first, since the deep rules can't take a step back. */
static enum next_step run(struct task *task, const struct asc_call *call) {
    enum gate gate = checks_called(task, call);
    if (gate == GATE_SHUT || gate == GATE_REFUSED)
        return gate == GATE_SHUT ? ASK_AGAIN_LATER : GO_ON;
    enum next_step step = deep_called(task, call);
    if (step == ASK_AGAIN_LATER)
        checks_postponed(task);
    else
        checks_released(task);
    return step == GO_ON && gate == GATE_OPEN_AND_WATCHED ? REPORT_RETURN : step;
}

bool enforce_site(struct task *task, const struct asc_call *call, uint32_t filter_data) {
    if (recording_is_notice(call))
        return recording_answer(task, call), false;
    struct refusal refusal = {.call = restart_origin(&task->restart, call)};
    refusal.violation = judge(task, &refusal.call);
    if (refusal.violation == ASC_VIOLATES_ESCAPE && is_seccomp_probe(call)) {
        answer(task, error_of_probe(call));
        return false;
    }
    /* A filter of the program's own asked for a tracer, and the original has none. */
    if (refusal.violation == ASC_UNAVAILABLE ||
        (refusal.violation == ASC_ALLOWED && filter_data != ASC_FILTER_MARK))
        return answer(task, ENOSYS), false;
    return refusal.violation == ASC_ALLOWED ||
           !refuse(task, task->image->admitted ? task->image : ancestor, &refusal);
}

enum next_step enforce_call(struct task *task, const struct asc_call *call, uint32_t filter_data) {
    enum next_step step = deep_set_up_window(task, call);
    if (step != GO_ON)
        return step;
    if (hello_is(call))
        return hello_answer(task, call, ancestor), GO_ON;
    return enforce_site(task, call, filter_data) && !recording_holds(task, call) ? run(task, call)
                                                                                 : GO_ON;
}

static enum next_step on_call(struct task *task) {
    struct asc_call call;
    uint32_t filter_data;
    if (!tracee_read_request(task->tid, &call, &filter_data))
        return answer(task, ENOSYS);
    if (epochs_concern(task))
        return epochs_called(task, &call, filter_data, enforce_call);
    return paging_answers(task, &call, ancestor) ? GO_ON : enforce_call(task, &call, filter_data);
}

static bool on_return(struct task *task) {
    bool has_returned = deep_returned(task);
    if (has_returned)
        checks_returned(task);
    else
        checks_postponed(task);
    epochs_returned(task, has_returned);
    return has_returned;
}

static void on_birth(struct task *parent, struct task *child) {
    deep_born(parent, child);
    checks_born(parent, child);
    epochs_born(parent, child);
    paging_born(parent, child);
}

static void on_exec(struct task *task) {
    deep_executed(task);
    epochs_left(task);
    checks_executed(task);
    paging_left(task);
}

static void on_end(struct task *task) {
    epochs_left(task);
    checks_gone(task);
    deep_gone(task);
    paging_left(task);
}

static bool may_go_on(struct task *task) {
    paging_prepare(task);
    return epochs_let_go_on(task, checks_let_go_on(task));
}

static bool take_news(void) {
    paging_take_news();
    bool has_news = epochs_take_news();
    has_news |= pins_release_sleepers();
    return checks_take_news() || has_news;
}

static bool expects_news(void) {
    return paging_is_active() || checks_expect_news() || epochs_expect_news() || pins_may_block();
}

static int on_signal(struct task *task, int signal) {
    return epochs_concern(task) ? epochs_signalled(task, signal)
                                : restart_on_signal(&task->restart, task->tid, signal);
}

static void bind_to_ancestor(struct task *task) {
    bindings_add(task->group, ancestor);
}

const struct tracer_hooks *enforce_hooks(struct image *first) {
    static const struct tracer_hooks hooks = {on_call, on_return, may_go_on,    on_birth,  on_exec,
                                              on_end,  take_news, expects_news, on_signal, true};
    ancestor = first;
    tasks_for_each(bind_to_ancestor);
    return &hooks;
}
