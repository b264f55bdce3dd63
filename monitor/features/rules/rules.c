/* These hooks set up the argument buffer before a task's calls, and follow each call's result. */
#include "rules.h"

#include <errno.h>
#include <sched.h>

#include "caller.h"
#include "decide.h"
#include "image_state.h"
#include "retry.h"
#include "states.h"
#include "tracer/tracee.h"
#include "unwatched.h"

static struct argument_buffer *unfinished_argument_buffer(const struct task *task) {
    if (bindings_inspected(task->group, true))
        argument_buffer_attach(task->image);
    struct argument_buffer *argument_buffer = argument_buffer_of(task->image);
    return argument_buffer && argument_buffer->stage < ARGUMENT_BUFFER_READY ? argument_buffer
                                                                             : NULL;
}

/* An image gets its argument buffer before the rules check any of its calls. */
static enum next_step set_up_argument_buffer(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    struct argument_buffer *argument_buffer = unfinished_argument_buffer(task);
    if (!argument_buffer || !call_stop_read(stop))
        return call_stop_pass_on(stop);
    if (argument_buffer->is_busy)
        return ASK_AGAIN_LATER;
    struct asc_call step = *call;
    if (!argument_buffer_next_call(argument_buffer, task->tid, &step))
        return call_stop_pass_on(stop);
    argument_buffer->is_busy = true;
    pending_call_of(task)->stage = SETTING_UP;
    pending_call_find(task)->call = *call;
    tracee_replace_call(task->tid, &step);
    return REPORT_RETURN;
}

static enum next_step intercept_call(struct call_stop *stop) {
    unwatched_end_at_call(stop);
    return set_up_argument_buffer(stop);
}

/* The rules can't take a decision back, so they pass nothing on and must be last in the list. */
static enum next_step run_call(struct call_stop *stop) {
    if (!unwatched_prepare_for(stop->task, &stop->call))
        return ASK_AGAIN_LATER;
    return rules_decide(stop->task, &stop->call);
}

/* Reports the result of the sendmsg that has replaced a sendmmsg, as sendmmsg would. */
static void finish_batch(int tid, const struct asc_call *call, int64_t sent) {
    uint32_t length = (uint32_t)sent;
    bool is_written = tracee_write_memory(
        tid, call->arguments[1] + offsetof(struct mmsghdr, msg_len), &length, sizeof length);
    tracee_finish_call(tid, call, is_written ? 1 : -EFAULT);
}

static bool returned(struct task *task, bool has_returned) {
    struct pending_call *pending_call = pending_call_find(task);
    if (!pending_call || pending_call->stage == IDLE)
        return has_returned;
    struct call_state state;
    /* The call of a killed task counts as a success, since its siblings may see its effect. */
    int64_t result = tracee_read_state(task->tid, &state) ? state.result : 0;
    unsigned stage = pending_call->stage;
    pin_close(&pending_call->pin, task->tid, pending_call->call.site);
    pending_call_end(pending_call);

    if (stage == SETTING_UP) {
        argument_buffer_take_result(argument_buffer_of(task->image), task->tid, result);
        argument_buffer_of(task->image)->is_busy = false;
        tracee_make_call(task->tid, &pending_call->call);
        return false;
    }
    if (stage == PROBING ? result != -EACCES && result != -ELOOP
                         : pending_call->is_redirected && retry_prepare(task, result)) {
        pending_call_repeat(pending_call);
        return false;
    }
    if (stage == RUNNING)
        states_commit(task->group, pending_call, result);

    /*
     * The registers are restored. Compilers rely on the arguments being preserved, and the kernel
     * needs the original number to restart the call.
     */
    if (pending_call->is_redirected && pending_call->call.number == ASC_NR_sendmmsg && result >= 0)
        finish_batch(task->tid, &pending_call->call, result);
    else if (pending_call->is_redirected || stage == PROBING)
        tracee_replace_call(task->tid, &pending_call->call);
    return has_returned;
}

static bool is_spawning(const struct task *parent) {
    struct call_state state;
    return tracee_read_state(parent->tid, &state) && state.call.number == ASC_NR_clone &&
           state.call.arguments[0] & CLONE_VFORK;
}

static void born(struct task *parent, struct task *child) {
    if (!parent->group->binding_count)
        return;
    /*
     * A task can have a child before its argument buffer is ready only under an ancestor's filter.
     * The two tasks could then race the set-up, so it is abandoned.
     */
    struct argument_buffer *unfinished = unfinished_argument_buffer(parent);
    if (unfinished && !parent->image->admitted)
        unfinished->stage = ARGUMENT_BUFFER_FAILED;
    if (child->group == parent->group)
        return;
    states_inherit(child->group, parent->group);
    if (pending_call_find(parent) && pending_call_find(parent)->stage == RUNNING)
        states_commit(child->group, pending_call_find(parent), 0);
    if (is_spawning(parent))
        pending_call_of(child)->spawn_caller = caller_of(parent);
}

static void executed(struct task *task) {
    const struct pending_call *call = pending_call_find(task);
    if (call && call->stage == RUNNING)
        states_commit(task->group, call, 0);
    pending_call_drop(task);
    states_after_exec(task);
}

static void gone(struct task *task) {
    const struct pending_call *call = pending_call_find(task);
    if (call && call->stage == SETTING_UP)
        argument_buffer_of(task->image)->stage = ARGUMENT_BUFFER_FAILED;
}

/* These resolve paths, and make the argument buffer. */
static const uint32_t calls[] = {ASC_NR_statx, ASC_NR_fstatfs, ASC_NR_ftruncate, ASC_NR_prlimit64,
                                 END_OF_CALLS};

const struct feature rules_feature = {
    .admit = image_root_open,
    .calls = calls,
    .is_used_by = asc_has_deep_rules,
    .stopped = unwatched_end,
    .intercept_call = intercept_call,
    .run_call = run_call,
    .returned = returned,
    .born = born,
    .executed = executed,
    .gone = gone,
    .take_events = pins_release_sleepers,
    .expects_events = pins_may_block,
};
