/* The tracer's hooks. They only note where each thread is, and steps.c moves it on. */
#include "follower.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "affinity.h"
#include "replay_task_set.h"
#include "steps.h"
#include "tracer/children.h"
#include "tracer/dispatch.h"
#include "tracer/site_check.h"
#include "tracer/tracee.h"
#include "view.h"

static enum next_step use_leave(struct replay_task *replay_task) {
    if (replay_task->leave == STAYS)
        return ASK_AGAIN_LATER;
    enum next_step step = replay_task->leave == MAY_GO_AND_RETURN ? REPORT_RETURN : GO_ON;
    replay_task->leave = IS_FREE;
    return step;
}

/* A follower's calls have no effect, so it passes none of them on to the other features. */
static enum next_step on_call(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    struct replay_task *replay_task = replay_task_of(task);
    if (replay_task->leave != IS_FREE)
        return use_leave(replay_task);
    if (!call_stop_read(stop) || forbids_worker(task, call))
        return GO_ON;
    placement_note_call(task, call->number);
    enum role role = role_of(task, call);
    if (role == PRIVATE && is_runtime_request(call, ASC_HELLO)) {
        child_admit_sites_only(task, call);
        return GO_ON;
    }
    if (role == WITHHELD) {
        tracee_answer(task->tid, -ENOSYS);
        return GO_ON;
    }
    bool may_run =
        !features_answer_request(task, call) && site_check(task, call, stop->filter_data);
    if (may_run && view_reads_maps(view_of(task), call))
        replay_task_read_maps(replay_task, call);
    if (may_run && asks_for_memory(task, call)) {
        replay_task->transcript.call = *call;
        replay_task->state = AT_A_MAPPING;
        replay_task->leave = STAYS;
        return ASK_AGAIN_LATER;
    }
    if (role == PRIVATE)
        return GO_ON;
    view_transcribe(&replay_task->transcript, task, replay_task->id, call);
    replay_task->is_refused = !may_run;
    replay_task->state = AT_A_CALL;
    replay_task->leave = STAYS;
    return ASK_AGAIN_LATER;
}

static bool on_return(struct task *task, bool has_returned) {
    struct replay_task *replay_task = replay_task_of(task);
    if (replay_task->state == MAPPING_THERE) {
        tracee_replace_call(task->tid, &replay_task->transcript.call);
        replay_task->state = ON_ITS_WAY;
    } else {
        replay_task->state = PERFORMED;
        replay_task->leave = STAYS;
    }
    return has_returned;
}

static bool may_resume(struct task *task, bool may_so_far) {
    if (!may_so_far)
        return false;
    struct replay_task *replay_task = replay_task_of(task);
    if (task->place == AT_END) {
        /* A leader's end is not reported until the others have ended. */
        if (replay_task->state == PERFORMING && process_is_leader(task->tid))
            replay_task->state = PERFORMED;
        return true;
    }
    /* A child's first stop is its return from the call that has made it. */
    if (replay_task->state == PERFORMING && replay_task->leave == STAYS)
        replay_task->state = PERFORMED;
    return use_leave(replay_task) != ASK_AGAIN_LATER;
}

static void on_birth(struct task *parent, struct task *child) {
    view_inherit(parent, child);
    placement_note_birth(child);
    struct replay_task *maker = replay_task_of(parent),
                       *made = maker->child = replay_task_set_add(child);
    made->transcript.call = maker->transcript.call;
    made->state = PERFORMING;
    made->leave = STAYS;
}

static void on_exec(struct task *task) {
    struct replay_task *replay_task = replay_task_of(task);
    tracee_write_memory(task->tid, view_start_image(task), replay_task->random, RANDOM_SIZE);
    free(replay_task->loan.earlier);
    replay_task->loan = (struct loan){0};
    replay_task->state = ON_ITS_WAY;
}

static void on_end(struct task *task) {
    struct replay_task *replay_task = replay_task_of(task);
    if (!view_of(task)->has_started && !replay_task->is_dismissed)
        abandon_run("can't execute %s: %s; check the file, and `asc doctor`", steps_program(),
                    strerror(WEXITSTATUS(task->last_status)));
    view_leave(task);
}

static int on_signal(struct task *task, int signal) {
    struct replay_task *replay_task = replay_task_of(task);
    siginfo_t information;
    struct asc_cursor cursor;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &information) < 0)
        return 0;
    if (!machine_has_faulted(&information))
        return replay_task_receive_signal(replay_task, &information);
    replay_task->clock_length = machine_reads_clock(task->tid, &information);
    if (replay_task->clock_length && tracee_read_cursor(task->tid, &cursor) &&
        is_in(view_of(task)->loader, cursor.address)) {
        machine_give_clock(task->tid, replay_task->clock_length, monotonic_nanoseconds());
        return 0;
    }
    transcribe(
        &replay_task->transcript, task->tid, replay_task->id,
        &(struct asc_call){.number = replay_task->clock_length ? CLOCK_NUMBER : FAULT_NUMBER});
    if (!replay_task->clock_length)
        draft_add_number(&replay_task->transcript.inputs, 0, FIELD_NUMBER, signal);
    replay_task->state = AT_A_CALL;
    replay_task->leave = STAYS;
    return replay_task->clock_length ? 0 : signal;
}

static bool take_signal(struct task *task, int *signal) {
    *signal = on_signal(task, *signal);
    return true;
}

static bool expects_events(void) {
    return true;
}

const struct feature follower_feature = {
    .intercept_call = on_call,
    .returned = on_return,
    .may_resume = may_resume,
    .take_signal = take_signal,
    .handles_interruptions = true,
    .born = on_birth,
    .executed = on_exec,
    .gone = on_end,
    .take_events = steps_take,
    .expects_events = expects_events,
};

void follow(const struct launch *what, const struct following *how) {
    launch_prepare(what);
    steps_begin(what, how);
    tracer_run();
}
