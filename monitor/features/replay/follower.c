/* The tracer's hooks. They only note where each thread is, and steps.c moves it on. */
#include "follower.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "affinity.h"
#include "replay_task_set.h"
#include "steps.h"
#include "tracer/children.h"
#include "tracer/tracee.h"
#include "view.h"

static enum next_step use_leave(struct puppet *puppet) {
    if (puppet->leave == STAYS)
        return ASK_AGAIN_LATER;
    enum next_step step = puppet->leave == MAY_GO_AND_RETURN ? REPORT_RETURN : GO_ON;
    puppet->leave = IS_FREE;
    return step;
}

static enum next_step on_call(struct task *task) {
    struct puppet *puppet = task->strand;
    struct asc_call call;
    uint32_t filter_data;
    if (puppet->leave != IS_FREE)
        return use_leave(puppet);
    if (!tracee_read_request(task->tid, &call, &filter_data) || forbids_worker(task, &call))
        return GO_ON;
    placement_note_call(task, call.number);
    enum role role = role_of(task, &call);
    if (role == PRIVATE && hello_is(&call))
        return hello_answer_for_sites(task, &call), GO_ON;
    if (role == WITHHELD)
        return tracee_answer(task->tid, -ENOSYS), GO_ON;
    bool may_run = enforce_site(task, &call, filter_data);
    if (may_run && view_reads_maps(view_of(task), &call))
        puppet_read_maps(puppet, &call);
    if (may_run && asks_for_memory(task, &call)) {
        puppet->transcript.call = call, puppet->state = AT_A_MAPPING, puppet->leave = STAYS;
        return ASK_AGAIN_LATER;
    }
    if (role == PRIVATE)
        return GO_ON;
    view_transcribe(&puppet->transcript, task, puppet->id, &call);
    puppet->is_refused = !may_run;
    puppet->state = AT_A_CALL, puppet->leave = STAYS;
    return ASK_AGAIN_LATER;
}

static bool on_return(struct task *task) {
    struct puppet *puppet = task->strand;
    if (puppet->state == MAPPING_THERE)
        tracee_replace_call(task->tid, &puppet->transcript.call), puppet->state = ON_ITS_WAY;
    else
        puppet->state = PERFORMED, puppet->leave = STAYS;
    return true;
}

static bool may_go_on(struct task *task) {
    struct puppet *puppet = task->strand;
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
    struct puppet *maker = parent->strand, *made = maker->child = troupe_add(child);
    made->transcript.call = maker->transcript.call;
    made->state = PERFORMING, made->leave = STAYS;
}

static void on_exec(struct task *task) {
    struct puppet *puppet = task->strand;
    tracee_write_memory(task->tid, view_start_image(task), puppet->random, RANDOM_SIZE);
    free(puppet->loan.earlier);
    puppet->loan = (struct loan){0};
    puppet->state = ON_ITS_WAY;
}

static void on_end(struct task *task) {
    struct puppet *puppet = task->strand;
    if (!view_of(task)->has_started && !puppet->is_dismissed)
        abandon_run("can't execute %s: %s; check the file, and `asc doctor`", steps_program(),
                    strerror(WEXITSTATUS(task->last_status)));
    view_leave(task);
    puppet->task = NULL;
    if (puppet->is_dismissed)
        troupe_remove(puppet);
}

static int on_signal(struct task *task, int signal) {
    struct puppet *puppet = task->strand;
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

static bool expects_news(void) {
    return true;
}

void follow(const struct launch *what, const struct following *how) {
    steps_begin(what, how);
    tracer_run(&(struct tracer_hooks){on_call, on_return, may_go_on, on_birth, on_exec, on_end,
                                      steps_take, expects_news, on_signal, false});
}
