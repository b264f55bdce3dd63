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

/* SIGIO wakes the tracer. An idle program has no open inquiry, and so no ticks. */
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
    if (epoch_task_of(task)->course)
        epoch_task_of(task)->course->will_come_back = true,
        epoch_task_of(task)->course->has_noted_call = false;
    return GO_ON;
}

/* The runtime's last greeting comes just before the program's own code. */
static void start_first(struct task *task, const struct asc_call *call) {
    settings_of(task->image)->site = call->site;
    if (!course_start(task, NULL))
        return;
    const char *obstacle = obstacle_at_start(task);
    epoch_task_of(task)->course->transcript.call = *call;
    if (obstacle)
        course_refuse(epoch_task_of(task)->course, obstacle);
    else if (!steady_process(task->tid, settings_of(task->image)))
        course_refuse(epoch_task_of(task)->course, "the tracer can't write to the program's vDSO");
}

/* Returns whether the process has been taken away from its call. */
static bool meet_call(struct course *course, const struct asc_call *call) {
    struct task *task = course->task;
    struct registers registers;
    bool is_new = !course->is_in_kernel && !task->restart.active;
    if (is_new && processor_read_before_call(task->tid, &registers))
        script_add_registers(&course->script, STEP_RUN, &registers);
    course_enter_kernel(course);
    course->will_come_back = course->may_be_signalled = false, course->has_noted_call = true;
    if (!task->restart.active && !may_wait(call) && course_release_signals(course))
        return true;

    course->obstacle = obstacle_in(course, call);
    course->is_replayed = note_call(course, call) && !course->obstacle;
    fault_handling_note_call(&course->fault_handling, task->tid, call);
    if (course->epoch && (!course->is_replayed || course_has_run_enough(course)))
        return course_end_epoch(course, NULL, course->is_replayed), true;
    course->is_replayed &= course->epoch != NULL;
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
    if (!replay->site && is_runtime_request(call, ASC_HELLO))
        return start_first(task, call), make_again(task, call);
    if (epoch_task_of(task)->course && !epoch_task_of(task)->course->has_noted_call &&
        meet_call(epoch_task_of(task)->course, call))
        return make_again(task, call);
    if (!epoch_task_of(task)->course && frees_clock(task, call))
        return make_again(task, call);

    struct course *course = epoch_task_of(task)->course;
    /* Its clones are its children, and must be reaped while we still make it do that. */
    if (course && (course->obstacle || is_exec(call) || call->number == ASC_NR_exit_group ||
                   call->number == ASC_NR_exit)) {
        if (course->child_count)
            return ASK_AGAIN_LATER;
        if (course_clean_up(course))
            return make_again(task, call);
    }
    if (course && course->obstacle) {
        course_refuse(course, course->obstacle);
        course = NULL;
    }
    bool is_clock = is_in(replay->clock_calls, call->site) && steady_has_stub(call);
    enum next_step step = is_clock ? GO_ON : call_stop_pass_on(stop);
    if (!course)
        return step;
    if (step == ASK_AGAIN_LATER)
        return course_submit(course), step;
    if (withheld_with(call))
        tracee_answer(task->tid, -withheld_with(call));
    /* The program may have tested the handler's flag long ago, and must not sleep on that. */
    course_release_signals(course);
    course->has_noted_call = false;
    return REPORT_RETURN;
}

static void note_return(struct task *task, bool has_returned) {
    struct course *course = epoch_task_of(task)->course;
    struct call_state state;
    if (!course)
        return;
    course->will_come_back = !has_returned;
    if (!has_returned || !tracee_read_state(task->tid, &state))
        return;
    if (course->transcript.call.number != ASC_NR_rt_sigreturn)
        return note_result(course, state.result);
    struct registers registers;
    processor_read(task->tid, &registers);
    script_add_registers(&course->script, STEP_LEAVE_HANDLER, &registers);
    processor_add_vectors(&course->script, task->tid);
    course->may_be_signalled = true;
}

static bool returned(struct task *task, bool has_returned) {
    note_return(task, has_returned);
    return has_returned;
}

static bool is_about_to_run(const struct course *course) {
    struct call_state state;
    return !course->will_come_back && !course->task->restart.active &&
           tracee_read_state(course->task->tid, &state) &&
           (state.call.number == UINT32_MAX || !is_restart_code(state.result));
}

static void leave_kernel(struct course *course) {
    int tid = course->task->tid;
    if (!course->epoch)
        course_begin_epoch(course);
    processor_read(tid, &course->resumed);
    fault_handling_note_mask(&course->fault_handling, tid);
    script_add_registers(&course->script, STEP_REGISTERS, &course->resumed);
    course->may_be_signalled = course->may_be_signalled && has_pending_signal(tid);
    course->is_in_kernel = false, course->since = monotonic_nanoseconds();
    course_open_inquiry(course);
}

static bool may_resume(struct task *task, bool may_go_on) {
    struct course *course = epoch_task_of(task)->course;
    if (!course)
        return may_go_on;
    if (task->place == AT_END || speculation_of(task)->has_failed)
        return course_end(course), may_go_on;
    const struct replay *replay = course->replay;
    if (course->is_in_kernel &&
        clones_in_flight(course) > (replay->speculates ? replay->workers : 0))
        may_go_on = false;
    if (!may_go_on && course->is_in_kernel)
        return course_submit(course), false;
    if (course->is_in_kernel && is_about_to_run(course))
        leave_kernel(course);
    want_tick();
    return true;
}

static int filter_signal(struct task *task, int signal) {
    siginfo_t information;
    if (epoch_task_of(task)->is_clone)
        return clone_signalled(task), 0;
    if (epoch_task_of(task)->course)
        return course_signalled(epoch_task_of(task)->course, signal);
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
    const struct asc_call *call =
        epoch_task_of(parent)->course ? &epoch_task_of(parent)->course->transcript.call : NULL;
    if (call && call->number != ASC_NR_vfork &&
        !(call->number == ASC_NR_clone && call->arguments[0] & CLONE_VM) &&
        course_start(child, epoch_task_of(parent)->course))
        epoch_task_of(child)->course->transcript.call = *call;
}

static void leave(struct task *task) {
    if (epoch_task_of(task)->is_clone)
        clone_has_gone(task);
    else if (epoch_task_of(task)->course)
        course_end(epoch_task_of(task)->course);
    epoch_task_of(task)->has_own_clock = false;
}

/* A program that waits for input has its script checked meanwhile. */
static void tick(uint64_t now) {
    next_tick = 0;
    for (struct course *course = courses; course; course = course->next) {
        if (!course->task)
            continue;
        if (course->is_in_kernel && now - course->since >= TICK)
            course_submit(course);
        if (course_mind_signals(course, now) || course->inquiry)
            want_tick();
    }
}

static bool take_events(void) {
    if (!courses)
        return false;
    uint64_t now = monotonic_nanoseconds();
    if (next_tick && now >= next_tick)
        tick(now);
    clones_mind_the_time();
    bool has_news = clones_advance();
    courses_tidy();
    return has_news;
}

static bool expects_events(void) {
    return courses;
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
