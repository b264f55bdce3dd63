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

struct strand {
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
    struct strand *strand = data;
    transcript_free(&strand->transcript);
    free(strand->held.items);
    free(strand);
}

static struct attachment_key key = {.destroy = destroy_record_task};

/* Returns NULL for a task that the recorder has not seen yet. */
static struct strand *record_task_find(const struct task *task) {
    return attachment_get(&task->attachments, &key);
}

static struct strand *strand_of(struct task *task) {
    struct strand *strand = record_task_find(task);
    if (strand)
        return strand;
    strand = allocate(sizeof *strand);
    *strand = (struct strand){.id = (uint32_t)task->tid, .since = monotonic_nanoseconds()};
    return attachment_set(&task->attachments, &key, strand);
}

/* Taking something away is one too. */
static bool has_effect(uint32_t number) {
    return !asc_is_harmless(number) || number == ASC_NR_recvfrom || number == ASC_NR_recvmsg ||
           number == ASC_NR_wait4 || number == ASC_NR_waitid || number == ASC_NR_rt_sigtimedwait;
}

static void announce(struct task *task, const struct asc_call *made, enum role role) {
    struct strand *strand = record_task_find(task);
    struct transcript *transcript = &strand->transcript;
    const struct asc_call call = made->number == ASC_NR_restart_syscall ? transcript->call : *made;
    view_transcribe(transcript, task, strand->id, &call);
    if (role == UNKNOWN || transcript->unknown_request >= 0 || transcript->is_hidden)
        refuse_unknown(transcript);
    struct record *record = transcript->inputs.record;
    record->value = (int64_t)(monotonic_nanoseconds() - strand->since);
    record->flags = stream_flags(task, transcript);
    emit(record);
    strand->state = IN_CALL, strand->is_at_return = strand->is_overdue = false;
    strand->awaits = recording->is_in_lockstep && has_effect(call.number) ? count : 0;
    /* What the follower makes again is brief, and touches memory that the threads share. */
    strand->has_turn &= role == REPEATED;
}

static bool waits_for_follower(const struct strand *strand) {
    bool waits = strand->awaits && !recording->sink->has_taken(strand->awaits);
    someone_waits |= waits;
    return waits;
}

static enum next_step on_call(struct call_stop *stop) {
    struct task *task = stop->task;
    const struct asc_call *call = &stop->call;
    struct strand *strand = strand_of(task);
    if (waits_for_follower(strand))
        return ASK_AGAIN_LATER;
    if (!call_stop_read(stop) || forbids_worker(task, call))
        return GO_ON;
    placement_note_call(task, call->number);
    enum role role = !recording->sink->is_open()              ? PRIVATE
                     : call->number == ASC_NR_restart_syscall ? ANSWERED
                                                              : role_of(task, call);
    if (role == WITHHELD)
        return tracee_answer(task->tid, -ENOSYS), GO_ON;
    if (role == PRIVATE && strand->state != IN_CALL) {
        enum next_step step = call_stop_pass_on(stop);
        return step == GO_ON && recording->sink->is_open() && asks_for_memory(task, call)
                   ? REPORT_RETURN
                   : step;
    }
    if (strand->state != IN_CALL)
        announce(task, call, role);
    if (waits_for_follower(strand) || call_stop_pass_on(stop) == ASK_AGAIN_LATER)
        return ASK_AGAIN_LATER;
    raise_held_signals(&strand->held, task->tid);
    return REPORT_RETURN;
}

static bool on_return(struct task *task, bool has_returned) {
    struct strand *strand = record_task_find(task);
    if (!has_returned)
        return false;
    const struct asc_call *call = &strand->transcript.call;
    struct call_state state;
    if (strand->state == RUNNING && tracee_read_state(task->tid, &state) &&
        asks_for_memory(task, &state.call) && state.result > 0) {
        draft_begin(&draft, MAPPING, strand->id)->value = state.result;
        draft.record->number = pages_of(&state.call);
        emit(draft.record);
        strand->is_at_return = false;
    }
    /* Enforcement may have sent the thread elsewhere first. */
    if (strand->state == IN_CALL && tracee_read_state(task->tid, &strand->returned) &&
        (strand->returned.call.site == call->site || call->number == ASC_NR_rt_sigreturn))
        strand->state = RETURNED, strand->since = monotonic_nanoseconds();
    return true;
}

static bool takes_turn(struct task *task) {
    struct strand *strand = record_task_find(task);
    FOR_EACH_MEMBER (other, task->group) {
        struct strand *sibling = record_task_find(other);
        if (other == task || !sibling || !sibling->has_turn)
            continue;
        /* It may be spinning until this thread does something. */
        uint64_t since = sibling->since > strand->since ? sibling->since : strand->since;
        if (recording->sink->is_open() && monotonic_nanoseconds() - since < recording->patience)
            return someone_waits = true, false;
        sibling->has_turn = false;
    }
    return strand->has_turn = true;
}

static void announce_return(struct task *task) {
    struct strand *strand = record_task_find(task);
    int64_t result = strand->state == NEWBORN ? 0 : strand->returned.result;
    draft_begin(&draft, RETURN, strand->id)->value = result;
    if (strand->state == RETURNED) {
        outputs_collect(&draft, &strand->transcript, task->tid, result);
        add_mapping_or_folder(&draft, task, &strand->transcript.call, result);
        view_note_result(view_of(task), &strand->transcript, result);
    }
    strand->is_at_return =
        has_pending_signal(task->tid) && tracee_read_cursor(task->tid, &strand->cursor);
    draft.record->flags = strand->is_at_return ? MAY_BE_SIGNALLED : 0;
    emit(draft.record);
    strand->state = RUNNING, strand->since = monotonic_nanoseconds();
}

static bool is_exiting_alone(const struct strand *strand) {
    return strand->state == IN_CALL && strand->transcript.call.number == ASC_NR_exit;
}

/* Not before the kernel has told those who join it, or they might see that at another time. */
static void announce_thread_end(struct strand *strand) {
    if (is_exiting_alone(strand))
        emit_value(THREAD_END, strand->id, 0);
    strand->state = RUNNING, strand->has_turn = false;
}

static bool may_resume(struct task *task, bool may_so_far) {
    struct strand *strand = strand_of(task);
    if (!may_so_far)
        return false;
    /* A leader's end is not reported until the others have ended. */
    if (task->place == AT_END && is_exiting_alone(strand) && process_is_leader(task->tid))
        announce_thread_end(strand);
    if (task->place == AT_END || strand->state < RETURNED)
        return true;
    if (strand->awaits_child || !takes_turn(task))
        return false;
    announce_return(task);
    return true;
}

static void on_birth(struct task *parent, struct task *child) {
    view_inherit(parent, child);
    placement_note_birth(child);
    struct strand *maker = record_task_find(parent);
    if (maker->state != IN_CALL)
        return;
    const struct asc_call *call = &maker->transcript.call;
    strand_of(child)->state = NEWBORN;
    strand_of(child)->transcript.call = *call;
    draft_begin(&draft, BIRTH, maker->id)->value = child->tid;
    if (call->number == ASC_NR_clone && call->arguments[0] & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        add_memory(&draft, parent->tid, call->arguments[2], sizeof(int));
    emit(draft.record);
    if ((maker->awaits_child = parent->is_in_vfork))
        maker->has_turn = false, strand_of(child)->spawner = parent->tid;
}

/* The kernel lets the parent go sooner, but a follower's can't return before it has seen why. */
static void release_spawner(struct strand *strand) {
    struct task *spawner = strand->spawner ? task_find(strand->spawner) : NULL;
    if (spawner && record_task_find(spawner))
        strand_of(spawner)->awaits_child = false;
    strand->spawner = 0;
}

static void on_exec(struct task *task) {
    struct strand *strand = strand_of(task);
    bool is_first = !view_of(task)->has_started;
    if (is_first)
        describe_start(&draft, program, strand->id);
    else if (strand->state == IN_CALL)
        describe_exec(&draft, program, task, &strand->transcript);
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
    strand->id = (uint32_t)task->tid, strand->state = RUNNING, strand->has_turn = true;
    strand->since = monotonic_nanoseconds();
    release_spawner(strand);
    /* The follower needs the file too, and it may be about to be removed. */
    strand->awaits = is_first ? 0 : count;
}

static void on_end(struct task *task) {
    struct strand *strand = strand_of(task);
    if (!view_of(task)->has_started)
        abandon_run("can't execute %s: %s; check the file, and `asc doctor`", program->program,
                    strerror(WEXITSTATUS(task->last_status)));
    announce_thread_end(strand);
    if (task->tid == first_pid)
        first_status = task->last_status;
    if (view_leave(task))
        emit_value(PROCESS_END, strand->id, task->last_status);
    release_spawner(strand);
}

static int record_fault(struct task *task, const siginfo_t *information) {
    struct strand *strand = record_task_find(task);
    struct asc_cursor cursor;
    unsigned clock_length = machine_reads_clock(task->tid, information);
    uint64_t value = monotonic_nanoseconds();
    tracee_read_cursor(task->tid, &cursor);
    if (clock_length)
        machine_give_clock(task->tid, clock_length, value);
    if (clock_length && is_in(view_of(task)->loader, cursor.address))
        return 0;
    draft_begin(&draft, CALL, strand->id)->number = clock_length ? CLOCK_NUMBER : FAULT_NUMBER;
    draft.record->value = (int64_t)(monotonic_nanoseconds() - strand->since);
    if (!clock_length)
        draft_add_number(&draft, 0, FIELD_NUMBER, information->si_signo);
    emit(draft.record);
    emit_value(RETURN, strand->id, clock_length ? (int64_t)value : 0);
    strand->is_at_return = false;
    return clock_length ? 0 : information->si_signo;
}

static int on_signal(struct task *task, int signal) {
    struct strand *strand = strand_of(task);
    siginfo_t information;
    struct asc_cursor cursor;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &information) < 0)
        return signal;
    recognise_signal(&strand->held, task->tid, &information);
    if (machine_has_faulted(&information))
        return record_fault(task, &information);
    bool is_at_return = strand->is_at_return && tracee_read_cursor(task->tid, &cursor) &&
                        asc_equal(&cursor, &strand->cursor, sizeof cursor);
    SCOPED_FD process = process_open(task->tid);
    /* Only a traced thread is woken by such a signal. */
    if (is_at_return && strand->returned.result == -EINTR && process_ignores(process, signal) &&
        strand->transcript.call.number != ASC_NR_rt_sigreturn && !has_pending_signal(task->tid)) {
        tracee_make_call(task->tid, &strand->transcript.call);
        emit_value(AGAIN, strand->id, 0);
    }
    if (!process_catches(process, signal) || !recording->sink->is_open())
        return signal;
    if (!is_at_return && !strand->is_overdue)
        return hold_signal(&strand->held, &information), someone_waits = true, 0;
    draft_begin(&draft, SIGNAL, strand->id)->number = (uint32_t)signal;
    draft_add(&draft, 0, FIELD_BYTES, &information, sizeof information);
    emit(draft.record);
    strand->is_at_return = strand->is_overdue = false;
    return signal;
}

static bool take_signal(struct task *task, int *signal) {
    *signal = on_signal(task, *signal);
    return true;
}

static void mind_held_signals(struct task *task) {
    struct strand *strand = record_task_find(task);
    if (!strand || !strand->held.since)
        return;
    strand->is_overdue = !recording->sink->is_open() ||
                         monotonic_nanoseconds() - strand->held.since >= recording->patience;
    if (strand->is_overdue)
        raise_held_signals(&strand->held, task->tid);
    someone_waits |= !strand->is_overdue;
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
    program = what, recording = how;
    launch_prepare(program);
    launch(program, &first_pid);
    *recording->pid = first_pid;
    leave_streams_to_program();
    tracer_run();
    emit_value(FINISH, 0, first_status);
    return first_status;
}
