#include "epochs.h"

#include <sched.h>
#include <time.h>

#include "calls.h"
#include "clones.h"
#include "core/abi_x86_64.h"
#include "core/operation.h"
#include "determinism.h"
#include "processor.h"
#include "requests.h"
#include "shared/verdicts/speculation.h"
#include "signals.h"
#include "tracer/children.h"
#include "tracer/tracee.h"

#define TICK 25000000

static uint64_t next_tick; /* or zero */

/* SIGIO wakes the tracer. An idle program has no open pending check, and so no ticks. */
static void want_tick(void) {
    static timer_t timer;
    static bool has_timer;
    if (next_tick)
        return;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGIO};
    has_timer = has_timer || timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    next_tick = monotonic_nanoseconds() + TICK;
    if (has_timer)
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = TICK}, NULL);
}

static bool is_exec(const struct asc_call *call) {
    return asc_operation_of(call->number)->family == ASC_FAMILY_EXEC;
}

static enum next_step make_again(struct task *task, const struct asc_call *call) {
    tracee_make_call(task->tid, call);
    task->restart.inside = false;
    if (epoch_task_of(task)->epoch_state)
        epoch_task_of(task)->epoch_state->will_come_back = true,
        epoch_task_of(task)->epoch_state->has_noted_call = false;
    return GO_ON;
}

/* The runtime's last greeting comes just before the program's own code. */
static void start_first(struct task *task, const struct asc_call *call) {
    settings_of(task->image)->site = call->site;
    if (!epoch_state_start(task, NULL))
        return;
    const char *obstacle = obstacle_at_start(task);
    epoch_task_of(task)->epoch_state->transcript.call = *call;
    if (obstacle)
        epoch_state_refuse(epoch_task_of(task)->epoch_state, obstacle);
    else if (!steady_process(task->tid, settings_of(task->image)))
        epoch_state_refuse(epoch_task_of(task)->epoch_state,
                           "the tracer can't write to the program's vDSO");
}

/* Returns whether the process has been taken away from its call. */
static bool meet_call(struct epoch_state *epoch_state, const struct asc_call *call) {
    struct task *task = epoch_state->task;
    struct registers registers;
    bool is_new = !epoch_state->is_in_kernel && !task->restart.active;
    if (is_new && processor_read_before_call(task->tid, &registers))
        script_add_registers(&epoch_state->script, STEP_RUN, &registers);
    epoch_state_enter_kernel(epoch_state);
    epoch_state->will_come_back = epoch_state->may_be_signalled = false;
    epoch_state->has_noted_call = true;
    if (!task->restart.active && !may_wait(call) && epoch_state_release_signals(epoch_state))
        return true;

    epoch_state->obstacle = obstacle_in(epoch_state, call);
    epoch_state->is_replayed = note_call(epoch_state, call) && !epoch_state->obstacle;
    fault_handling_note_call(&epoch_state->fault_handling, task->tid, call);
    if (epoch_state->epoch &&
        (!epoch_state->is_replayed || epoch_state_has_run_enough(epoch_state))) {
        epoch_state_end_epoch(epoch_state, NULL, epoch_state->is_replayed);
        return true;
    }
    epoch_state->is_replayed &= epoch_state->epoch != NULL;
    return false;
}

/* A child of vfork, or a process that audit mode has given up on, has inherited the trap. */
static bool frees_clock(struct task *task, const struct asc_call *call) {
    if (!is_exec(call) || epoch_task_of(task)->has_own_clock)
        return false;
    struct injection injection;
    injection_begin(&injection, task->tid, settings_of(task->image)->site);
    steady_trap_clock(&injection, false);
    injection_end(&injection);
    return epoch_task_of(task)->has_own_clock = true;
}

static enum next_step intercept_call(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    if (!settings_of(task->image) || !call_stop_read(stop))
        return call_stop_pass_on(stop);
    if (epoch_task_of(task)->is_clone)
        return clone_called(task, call);
    const struct replay *replay = settings_of(task->image);
    if (!replay->site && is_runtime_request(call, ASC_HELLO)) {
        start_first(task, call);
        return make_again(task, call);
    }
    if (epoch_task_of(task)->epoch_state && !epoch_task_of(task)->epoch_state->has_noted_call &&
        meet_call(epoch_task_of(task)->epoch_state, call))
        return make_again(task, call);
    if (!epoch_task_of(task)->epoch_state && frees_clock(task, call))
        return make_again(task, call);

    struct epoch_state *epoch_state = epoch_task_of(task)->epoch_state;
    /* Its clones are its children, and must be reaped while we still make it do that. */
    if (epoch_state && (epoch_state->obstacle || is_exec(call) ||
                        call->number == ASC_NR_exit_group || call->number == ASC_NR_exit)) {
        if (epoch_state->child_count)
            return ASK_AGAIN_LATER;
        if (epoch_state_clean_up(epoch_state))
            return make_again(task, call);
    }
    if (epoch_state && epoch_state->obstacle) {
        epoch_state_refuse(epoch_state, epoch_state->obstacle);
        epoch_state = NULL;
    }
    bool is_clock = is_in(replay->clock_calls, call->site) && steady_has_stub(call);
    enum next_step step = is_clock ? GO_ON : call_stop_pass_on(stop);
    if (!epoch_state)
        return step;
    if (step == ASK_AGAIN_LATER) {
        epoch_state_submit(epoch_state);
        return step;
    }
    if (withheld_with(call))
        tracee_answer(task->tid, -withheld_with(call));
    /* The program may have tested the handler's flag long ago, and must not sleep on that. */
    epoch_state_release_signals(epoch_state);
    epoch_state->has_noted_call = false;
    return REPORT_RETURN;
}

static void note_return(struct task *task, bool has_returned) {
    struct epoch_state *epoch_state = epoch_task_of(task)->epoch_state;
    struct call_state state;
    if (!epoch_state)
        return;
    epoch_state->will_come_back = !has_returned;
    if (!has_returned || !tracee_read_state(task->tid, &state))
        return;
    if (epoch_state->transcript.call.number != ASC_NR_rt_sigreturn)
        return note_result(epoch_state, state.result);
    struct registers registers;
    processor_read(task->tid, &registers);
    script_add_registers(&epoch_state->script, STEP_LEAVE_HANDLER, &registers);
    processor_add_vectors(&epoch_state->script, task->tid);
    epoch_state->may_be_signalled = true;
}

static bool returned(struct task *task, bool has_returned) {
    note_return(task, has_returned);
    return has_returned;
}

static bool is_about_to_run(const struct epoch_state *epoch_state) {
    struct call_state state;
    return !epoch_state->will_come_back && !epoch_state->task->restart.active &&
           tracee_read_state(epoch_state->task->tid, &state) &&
           (state.call.number == UINT32_MAX || !is_restart_code(state.result));
}

static void leave_kernel(struct epoch_state *epoch_state) {
    int tid = epoch_state->task->tid;
    if (!epoch_state->epoch)
        epoch_state_begin_epoch(epoch_state);
    processor_read(tid, &epoch_state->resumed);
    fault_handling_note_mask(&epoch_state->fault_handling, tid);
    script_add_registers(&epoch_state->script, STEP_REGISTERS, &epoch_state->resumed);
    epoch_state->may_be_signalled = epoch_state->may_be_signalled && has_pending_signal(tid);
    epoch_state->is_in_kernel = false;
    epoch_state->since = monotonic_nanoseconds();
    epoch_state_open_pending_check(epoch_state);
}

static bool may_resume(struct task *task, bool may_go_on) {
    struct epoch_state *epoch_state = epoch_task_of(task)->epoch_state;
    if (!epoch_state)
        return may_go_on;
    if (task->place == AT_END || speculation_of(task)->has_failed) {
        epoch_state_end(epoch_state);
        return may_go_on;
    }
    const struct replay *replay = epoch_state->replay;
    if (epoch_state->is_in_kernel &&
        clones_in_flight(epoch_state) > (replay->speculates ? replay->workers : 0))
        may_go_on = false;
    if (!may_go_on && epoch_state->is_in_kernel) {
        epoch_state_submit(epoch_state);
        return false;
    }
    if (epoch_state->is_in_kernel && is_about_to_run(epoch_state))
        leave_kernel(epoch_state);
    want_tick();
    return true;
}

static int filter_signal(struct task *task, int signal) {
    siginfo_t information;
    if (epoch_task_of(task)->is_clone) {
        clone_signalled(task);
        return 0;
    }
    if (epoch_task_of(task)->epoch_state)
        return epoch_state_signalled(epoch_task_of(task)->epoch_state, signal);
    return processor_read_signal(task->tid, &information) &&
                   steady_answer_trap(task->tid, &information)
               ? 0
               : restart_on_signal(&task->restart, task->tid, signal);
}

static bool take_signal(struct task *task, int *signal) {
    if (!settings_of(task->image))
        return false;
    *signal = filter_signal(task, *signal);
    return true;
}

/* A child of vfork has no memory of its own to replay. */
static void born(struct task *parent, struct task *child) {
    const struct asc_call *call = epoch_task_of(parent)->epoch_state
                                      ? &epoch_task_of(parent)->epoch_state->transcript.call
                                      : NULL;
    if (call && call->number != ASC_NR_vfork &&
        !(call->number == ASC_NR_clone && call->arguments[0] & CLONE_VM) &&
        epoch_state_start(child, epoch_task_of(parent)->epoch_state))
        epoch_task_of(child)->epoch_state->transcript.call = *call;
}

static void leave(struct task *task) {
    if (epoch_task_of(task)->is_clone)
        clone_has_gone(task);
    else if (epoch_task_of(task)->epoch_state)
        epoch_state_end(epoch_task_of(task)->epoch_state);
    epoch_task_of(task)->has_own_clock = false;
}

/* A program that waits for input has its script checked meanwhile. */
static void tick(uint64_t now) {
    next_tick = 0;
    for (struct epoch_state *epoch_state = epoch_states; epoch_state;
         epoch_state = epoch_state->next) {
        if (!epoch_state->task)
            continue;
        if (epoch_state->is_in_kernel && now - epoch_state->since >= TICK)
            epoch_state_submit(epoch_state);
        if (epoch_state_mind_signals(epoch_state, now) || epoch_state->pending_check)
            want_tick();
    }
}

static bool take_events(void) {
    if (!epoch_states)
        return false;
    uint64_t now = monotonic_nanoseconds();
    if (next_tick && now >= next_tick)
        tick(now);
    clones_mind_the_time();
    bool has_news = clones_advance();
    epoch_states_tidy();
    return has_news;
}

static bool expects_events(void) {
    return epoch_states;
}

const struct feature epochs_feature = {
    .admit = settings_prepare,
    .intercept_call = intercept_call,
    .returned = returned,
    .may_resume = may_resume,
    .take_signal = take_signal,
    .born = born,
    .executed = leave,
    .gone = leave,
    .take_events = take_events,
    .expects_events = expects_events,
};
