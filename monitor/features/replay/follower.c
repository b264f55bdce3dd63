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

static enum next_step use_leave(struct puppet *puppet) {
    if (puppet->leave == STAYS)
        return ASK_AGAIN_LATER;
    enum next_step step = puppet->leave == MAY_GO_AND_RETURN ? REPORT_RETURN : GO_ON;
    puppet->leave = IS_FREE;
    return step;
}

/* A follower's calls have no effect, so it passes none of them on to the other features. */
static enum next_step on_call(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    struct puppet *puppet = replay_task_of(task);
    if (puppet->leave != IS_FREE)
        return use_leave(puppet);
    if (!call_stop_read(stop) || forbids_worker(task, call))
        return GO_ON;
    placement_note_call(task, call->number);
    enum role role = role_of(task, call);
    if (role == PRIVATE && is_runtime_request(call, ASC_HELLO))
        return child_admit_sites_only(task, call), GO_ON;
    if (role == WITHHELD)
        return tracee_answer(task->tid, -ENOSYS), GO_ON;
    bool may_run =
        !features_answer_request(task, call) && site_check(task, call, stop->filter_data);
    if (may_run && view_reads_maps(view_of(task), call))
        puppet_read_maps(puppet, call);
    if (may_run && asks_for_memory(task, call)) {
        puppet->transcript.call = *call, puppet->state = AT_A_MAPPING, puppet->leave = STAYS;
        return ASK_AGAIN_LATER;
    }
    if (role == PRIVATE)
        return GO_ON;
    view_transcribe(&puppet->transcript, task, puppet->id, call);
    puppet->is_refused = !may_run;
    puppet->state = AT_A_CALL, puppet->leave = STAYS;
    return ASK_AGAIN_LATER;
}

static bool on_return(struct task *task, bool has_returned) {
    struct puppet *puppet = replay_task_of(task);
    if (puppet->state == MAPPING_THERE)
        tracee_replace_call(task->tid, &puppet->transcript.call), puppet->state = ON_ITS_WAY;
    else
        puppet->state = PERFORMED, puppet->leave = STAYS;
    return has_returned;
}

static bool may_resume(struct task *task, bool may_so_far) {
    if (!may_so_far)
        return false;
    struct puppet *puppet = replay_task_of(task);
    if (task->place == AT_END) {
        /* A leader's end is not reported until the others have ended. */
        if (puppet->state == PERFORMING && process_is_leader(task->tid))
            puppet->state = PERFORMED;
        return true;
    }
    /* A child's first stop is its return from the call that has made it. */
    if (puppet->state == PERFORMING && puppet->leave == STAYS)
        puppet->state = PERFORMED;
    return use_leave(puppet) != ASK_AGAIN_LATER;
}

static void on_birth(struct task *parent, struct task *child) {
    view_inherit(parent, child);
    placement_note_birth(child);
    struct puppet *maker = replay_task_of(parent), *made = maker->child = troupe_add(child);
    made->transcript.call = maker->transcript.call;
    made->state = PERFORMING, made->leave = STAYS;
}

static void on_exec(struct task *task) {
    struct puppet *puppet = replay_task_of(task);
    tracee_write_memory(task->tid, view_start_image(task), puppet->random, RANDOM_SIZE);
    free(puppet->loan.earlier);
    puppet->loan = (struct loan){0};
    puppet->state = ON_ITS_WAY;
}

static void on_end(struct task *task) {
    struct puppet *puppet = replay_task_of(task);
    if (!view_of(task)->has_started && !puppet->is_dismissed)
        abandon_run("can't execute %s: %s; check the file, and `asc doctor`", steps_program(),
                    strerror(WEXITSTATUS(task->last_status)));
    view_leave(task);
}

static int on_signal(struct task *task, int signal) {
    struct puppet *puppet = replay_task_of(task);
    siginfo_t information;
    struct asc_cursor cursor;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &information) < 0)
        return 0;
    if (!machine_has_faulted(&information))
        return puppet_receive_signal(puppet, &information);
    puppet->clock_length = machine_reads_clock(task->tid, &information);
    if (puppet->clock_length && tracee_read_cursor(task->tid, &cursor) &&
        is_in(view_of(task)->loader, cursor.address))
        return machine_give_clock(task->tid, puppet->clock_length, monotonic_nanoseconds()), 0;
    transcribe(&puppet->transcript, task->tid, puppet->id,
               &(struct asc_call){.number = puppet->clock_length ? CLOCK_NUMBER : FAULT_NUMBER});
    if (!puppet->clock_length)
        draft_add_number(&puppet->transcript.inputs, 0, FIELD_NUMBER, signal);
    puppet->state = AT_A_CALL, puppet->leave = STAYS;
    return puppet->clock_length ? 0 : signal;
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
