#include "recorder.h"

#include <errno.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "affinity.h"
#include "circumstances.h"
#include "core/abi_x86_64.h"
#include "core/watch.h"
#include "shared/capture/held_signals.h"
#include "shared/capture/machine.h"
#include "shared/capture/outputs.h"
#include "tracer/tracee.h"
#include "view.h"

struct record_task {
    uint32_t id;
    enum { RUNNING, IN_CALL, RETURNED, NEWBORN } state;
    struct transcript transcript;
    struct call_state returned;
    uint64_t since;  /* it has been in this state */
    uint64_t awaits; /* the follower's taking this many records */

    bool has_turn;     /* its siblings wait for it */
    bool is_at_return; /* a handler may run here, unless the thread has moved on */
    bool is_overdue;   /* it has made no call for too long, so a handler may run anywhere */
    struct asc_cursor cursor;
    int spawner; /* that waits in a vfork for this one */
    bool awaits_child;
    struct held_signals held;
};

static const struct launch *program;
static const struct recording *recording;
static struct draft draft;
static uint64_t count;
static bool someone_waits;
static int first_pid, first_status;

static void emit(const struct record *record) {
    recording->sink->put(record);
    count++;
}

static void emit_value(enum record_kind kind, uint32_t thread, int64_t value) {
    draft_begin(&draft, kind, thread)->value = value;
    emit(draft.record);
}

static void destroy_record_task(void *data) {
    struct record_task *record_task = data;
    transcript_free(&record_task->transcript);
    free(record_task->held.items);
    free(record_task);
}

static struct attachment_key key = {.destroy = destroy_record_task};

/* Returns NULL for a task that the recorder has not seen yet. */
static struct record_task *record_task_find(const struct task *task) {
    return attachment_get(&task->attachments, &key);
}

static struct record_task *record_task_of(struct task *task) {
    struct record_task *record_task = record_task_find(task);
    if (record_task)
        return record_task;
    record_task = allocate(sizeof *record_task);
    *record_task =
        (struct record_task){.id = (uint32_t)task->tid, .since = monotonic_nanoseconds()};
    return attachment_set(&task->attachments, &key, record_task);
}

/* Taking something away is one too. */
static bool has_effect(uint32_t number) {
    return !asc_is_harmless(number) || number == ASC_NR_recvfrom || number == ASC_NR_recvmsg ||
           number == ASC_NR_wait4 || number == ASC_NR_waitid || number == ASC_NR_rt_sigtimedwait;
}

static void announce(struct task *task, const struct asc_call *made, enum role role) {
    struct record_task *record_task = record_task_find(task);
    struct transcript *transcript = &record_task->transcript;
    const struct asc_call call = made->number == ASC_NR_restart_syscall ? transcript->call : *made;
    view_transcribe(transcript, task, record_task->id, &call);
    if (role == UNKNOWN || transcript->unknown_request >= 0 || transcript->is_hidden)
        refuse_unknown(transcript);
    struct record *record = transcript->inputs.record;
    record->value = (int64_t)(monotonic_nanoseconds() - record_task->since);
    record->flags = stream_flags(task, transcript);
    emit(record);
    record_task->state = IN_CALL;
    record_task->is_at_return = record_task->is_overdue = false;
    record_task->awaits = recording->is_in_lockstep && has_effect(call.number) ? count : 0;
    /* What the follower makes again is brief, and touches memory that the threads share. */
    record_task->has_turn &= role == REPEATED;
}

static bool waits_for_follower(const struct record_task *record_task) {
    bool waits = record_task->awaits && !recording->sink->has_taken(record_task->awaits);
    someone_waits |= waits;
    return waits;
}

static enum next_step on_call(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    struct record_task *record_task = record_task_of(task);
    if (waits_for_follower(record_task))
        return ASK_AGAIN_LATER;
    if (!call_stop_read(stop) || forbids_worker(task, call))
        return GO_ON;
    placement_note_call(task, call->number);
    enum role role = !recording->sink->is_open()              ? PRIVATE
                     : call->number == ASC_NR_restart_syscall ? ANSWERED
                                                              : role_of(task, call);
    if (role == WITHHELD) {
        tracee_answer(task->tid, -ENOSYS);
        return GO_ON;
    }
    if (role == PRIVATE && record_task->state != IN_CALL) {
        enum next_step step = call_stop_pass_on(stop);
        return step == GO_ON && recording->sink->is_open() && asks_for_memory(task, call)
                   ? REPORT_RETURN
                   : step;
    }
    if (record_task->state != IN_CALL)
        announce(task, call, role);
    if (waits_for_follower(record_task) || call_stop_pass_on(stop) == ASK_AGAIN_LATER)
        return ASK_AGAIN_LATER;
    raise_held_signals(&record_task->held, task->tid);
    return REPORT_RETURN;
}

static bool on_return(struct task *task, bool has_returned) {
    struct record_task *record_task = record_task_find(task);
    if (!has_returned)
        return false;
    const struct asc_call *call = &record_task->transcript.call;
    struct call_state state;
    if (record_task->state == RUNNING && tracee_read_state(task->tid, &state) &&
        asks_for_memory(task, &state.call) && state.result > 0) {
        draft_begin(&draft, MAPPING, record_task->id)->value = state.result;
        draft.record->number = pages_of(&state.call);
        emit(draft.record);
        record_task->is_at_return = false;
    }
    /* Enforcement may have sent the thread elsewhere first. */
    if (record_task->state == IN_CALL && tracee_read_state(task->tid, &record_task->returned) &&
        (record_task->returned.call.site == call->site || call->number == ASC_NR_rt_sigreturn)) {
        record_task->state = RETURNED;
        record_task->since = monotonic_nanoseconds();
    }
    return true;
}

static bool takes_turn(struct task *task) {
    struct record_task *record_task = record_task_find(task);
    FOR_EACH_MEMBER (other, task->group) {
        struct record_task *sibling = record_task_find(other);
        if (other == task || !sibling || !sibling->has_turn)
            continue;
        /* It may be spinning until this thread does something. */
        uint64_t since = sibling->since > record_task->since ? sibling->since : record_task->since;
        if (recording->sink->is_open() && monotonic_nanoseconds() - since < recording->patience) {
            someone_waits = true;
            return false;
        }
        sibling->has_turn = false;
    }
    return record_task->has_turn = true;
}

static void announce_return(struct task *task) {
    struct record_task *record_task = record_task_find(task);
    int64_t result = record_task->state == NEWBORN ? 0 : record_task->returned.result;
    draft_begin(&draft, RETURN, record_task->id)->value = result;
    if (record_task->state == RETURNED) {
        outputs_collect(&draft, &record_task->transcript, task->tid, result);
        add_mapping_or_folder(&draft, task, &record_task->transcript.call, result);
        view_note_result(view_of(task), &record_task->transcript, result);
    }
    record_task->is_at_return =
        has_pending_signal(task->tid) && tracee_read_cursor(task->tid, &record_task->cursor);
    draft.record->flags = record_task->is_at_return ? MAY_BE_SIGNALLED : 0;
    emit(draft.record);
    record_task->state = RUNNING;
    record_task->since = monotonic_nanoseconds();
}

static bool is_exiting_alone(const struct record_task *record_task) {
    return record_task->state == IN_CALL && record_task->transcript.call.number == ASC_NR_exit;
}

/* Not before the kernel has told those who join it, or they might see that at another time. */
static void announce_thread_end(struct record_task *record_task) {
    if (is_exiting_alone(record_task))
        emit_value(THREAD_END, record_task->id, 0);
    record_task->state = RUNNING;
    record_task->has_turn = false;
}

static bool may_resume(struct task *task, bool may_so_far) {
    struct record_task *record_task = record_task_of(task);
    if (!may_so_far)
        return false;
    /* A leader's end is not reported until the others have ended. */
    if (task->place == AT_END && is_exiting_alone(record_task) && process_is_leader(task->tid))
        announce_thread_end(record_task);
    if (task->place == AT_END || record_task->state < RETURNED)
        return true;
    if (record_task->awaits_child || !takes_turn(task))
        return false;
    announce_return(task);
    return true;
}

static void on_birth(struct task *parent, struct task *child) {
    view_inherit(parent, child);
    placement_note_birth(child);
    struct record_task *maker = record_task_find(parent);
    if (maker->state != IN_CALL)
        return;
    const struct asc_call *call = &maker->transcript.call;
    record_task_of(child)->state = NEWBORN;
    record_task_of(child)->transcript.call = *call;
    draft_begin(&draft, BIRTH, maker->id)->value = child->tid;
    if (call->number == ASC_NR_clone && call->arguments[0] & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        add_memory(&draft, parent->tid, call->arguments[2], sizeof(int));
    emit(draft.record);
    if ((maker->awaits_child = parent->is_in_vfork)) {
        maker->has_turn = false;
        record_task_of(child)->spawner = parent->tid;
    }
}

/* The kernel lets the parent go sooner, but a follower's can't return before it has seen why. */
static void release_spawner(struct record_task *record_task) {
    struct task *spawner = record_task->spawner ? task_find(record_task->spawner) : NULL;
    if (spawner && record_task_find(spawner))
        record_task_of(spawner)->awaits_child = false;
    record_task->spawner = 0;
}

static void on_exec(struct task *task) {
    struct record_task *record_task = record_task_of(task);
    bool is_first = !view_of(task)->has_started;
    if (is_first)
        describe_start(&draft, program, record_task->id);
    else if (record_task->state == IN_CALL)
        describe_exec(&draft, program, task, &record_task->transcript);
    else
        return; /* nobody follows any more */
    uint64_t random = view_start_image(task);
    if (!tracee_read_memory(task->tid, random,
                            draft_add(&draft, EXEC_RANDOM, FIELD_BYTES, NULL, RANDOM_SIZE),
                            RANDOM_SIZE) &&
        errno != ESRCH && recording->sink->is_open())
        abandon_run("the program has executed a file that is unreadable, or for 32 bits; run it "
                    "without that");
    emit(draft.record);
    record_task->id = (uint32_t)task->tid;
    record_task->state = RUNNING;
    record_task->has_turn = true;
    record_task->since = monotonic_nanoseconds();
    release_spawner(record_task);
    /* The follower needs the file too, and it may be about to be removed. */
    record_task->awaits = is_first ? 0 : count;
}

static void on_end(struct task *task) {
    struct record_task *record_task = record_task_of(task);
    if (!view_of(task)->has_started)
        abandon_run("can't execute %s: %s; check the file, and `asc doctor`", program->program,
                    strerror(WEXITSTATUS(task->last_status)));
    announce_thread_end(record_task);
    if (task->tid == first_pid)
        first_status = task->last_status;
    if (view_leave(task))
        emit_value(PROCESS_END, record_task->id, task->last_status);
    release_spawner(record_task);
}

static int record_fault(struct task *task, const siginfo_t *information) {
    struct record_task *record_task = record_task_find(task);
    struct asc_cursor cursor;
    unsigned clock_length = machine_reads_clock(task->tid, information);
    uint64_t value = monotonic_nanoseconds();
    tracee_read_cursor(task->tid, &cursor);
    if (clock_length)
        machine_give_clock(task->tid, clock_length, value);
    if (clock_length && is_in(view_of(task)->loader, cursor.address))
        return 0;
    draft_begin(&draft, CALL, record_task->id)->number = clock_length ? CLOCK_NUMBER : FAULT_NUMBER;
    draft.record->value = (int64_t)(monotonic_nanoseconds() - record_task->since);
    if (!clock_length)
        draft_add_number(&draft, 0, FIELD_NUMBER, information->si_signo);
    emit(draft.record);
    emit_value(RETURN, record_task->id, clock_length ? (int64_t)value : 0);
    record_task->is_at_return = false;
    return clock_length ? 0 : information->si_signo;
}

static int on_signal(struct task *task, int signal) {
    struct record_task *record_task = record_task_of(task);
    siginfo_t information;
    struct asc_cursor cursor;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &information) < 0)
        return signal;
    recognise_signal(&record_task->held, task->tid, &information);
    if (machine_has_faulted(&information))
        return record_fault(task, &information);
    bool is_at_return = record_task->is_at_return && tracee_read_cursor(task->tid, &cursor) &&
                        asc_equal(&cursor, &record_task->cursor, sizeof cursor);
    SCOPED_FD process = process_open(task->tid);
    /* Only a traced thread is woken by such a signal. */
    if (is_at_return && record_task->returned.result == -EINTR &&
        process_ignores(process, signal) &&
        record_task->transcript.call.number != ASC_NR_rt_sigreturn &&
        !has_pending_signal(task->tid)) {
        tracee_make_call(task->tid, &record_task->transcript.call);
        emit_value(AGAIN, record_task->id, 0);
    }
    if (!process_catches(process, signal) || !recording->sink->is_open())
        return signal;
    if (!is_at_return && !record_task->is_overdue) {
        hold_signal(&record_task->held, &information);
        someone_waits = true;
        return 0;
    }
    draft_begin(&draft, SIGNAL, record_task->id)->number = (uint32_t)signal;
    draft_add(&draft, 0, FIELD_BYTES, &information, sizeof information);
    emit(draft.record);
    record_task->is_at_return = record_task->is_overdue = false;
    return signal;
}

static bool take_signal(struct task *task, int *signal) {
    *signal = on_signal(task, *signal);
    return true;
}

static void mind_held_signals(struct task *task) {
    struct record_task *record_task = record_task_find(task);
    if (!record_task || !record_task->held.since)
        return;
    record_task->is_overdue =
        !recording->sink->is_open() ||
        monotonic_nanoseconds() - record_task->held.since >= recording->patience;
    if (record_task->is_overdue)
        raise_held_signals(&record_task->held, task->tid);
    someone_waits |= !record_task->is_overdue;
}

/* What waits here waits for the clock or the follower, so it gets one try after each wake. */
static bool take_events(void) {
    static bool has_just_tried;
    placement_relax(NULL);
    if ((has_just_tried = someone_waits && !has_just_tried)) {
        someone_waits = false;
        tasks_for_each(mind_held_signals);
    }
    return has_just_tried;
}

static bool expects_events(void) {
    return someone_waits || placement_is_pinned();
}

/* Epoch replay records the program's calls too, and the two recorders can't share a process. */
static bool refuse_epoch_replay(const struct admission_context *context, struct failure *failure) {
    const struct asc_table *table = &context->image->sealed.table;
    for (uint32_t i = 0; i < table->header->check_count; i++)
        if (!asc_scans_files(&table->checks[i]))
            return fail(failure,
                        "the check at %s replays the program, which can't be done inside a "
                        "recording; use a copy without it",
                        table->strings + table->checks[i].source);
    return true;
}

const struct feature recorder_feature = {
    .admit = refuse_epoch_replay,
    .intercept_call = on_call,
    .returned = on_return,
    .may_resume = may_resume,
    .take_signal = take_signal,
    .handles_interruptions = true,
    .born = on_birth,
    .executed = on_exec,
    .gone = on_end,
    .take_events = take_events,
    .expects_events = expects_events,
};

int record_program(const struct launch *what, const struct recording *how) {
    program = what;
    recording = how;
    launch_prepare(program);
    launch(program, &first_pid);
    *recording->pid = first_pid;
    leave_streams_to_program();
    tracer_run();
    emit_value(FINISH, 0, first_status);
    return first_status;
}
