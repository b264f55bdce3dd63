#include "enforce.h"

#include <errno.h>

#include "deep/deep.h"
#include "filter.h"
#include "hello.h"
#include "inspect.h"
#include "recording.h"
#include "refuse.h"
#include "tracee.h"

static struct image *ancestor;

static enum asc_verdict judge(struct task *task, const struct asc_call *call) {
    if (!task->image->admitted)
        return asc_check_plain(call, bindings_are_guarded(task->group));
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

static enum next_step on_call(struct task *task) {
    struct asc_call call;
    uint32_t filter_data;
    if (!tracee_read_request(task->tid, &call, &filter_data))
        return answer(task, ENOSYS);
    enum next_step step = deep_set_up_window(task, &call);
    if (step != GO_ON)
        return step;
    if (hello_is(&call)) {
        hello_answer(task, &call, ancestor);
        return GO_ON;
    }
    if (recording_is_notice(&call)) {
        recording_answer(task, &call);
        return GO_ON;
    }

    struct refusal refusal = {.call = restart_origin(&task->restart, &call)};
    refusal.violation = judge(task, &refusal.call);
    /* A filter of the program's own asked for a tracer, and the original has none. */
    if (refusal.violation == ASC_UNAVAILABLE ||
        (refusal.violation == ASC_ALLOWED && filter_data != ASC_FILTER_MARK))
        return answer(task, ENOSYS);
    if (refusal.violation != ASC_ALLOWED &&
        refuse(task, task->image->admitted ? task->image : ancestor, &refusal))
        return GO_ON;
    return recording_holds(task, &call) ? GO_ON : deep_called(task, &call);
}

static void bind_to_ancestor(struct task *task) {
    bindings_add(task->group, ancestor);
}

void enforce(struct image *first) {
    ancestor = first;
    tasks_for_each(bind_to_ancestor);
    tracer_run(&(struct tracer_hooks){on_call, deep_returned, deep_born, deep_executed, deep_gone});
}
