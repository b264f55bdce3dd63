#include "scans.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/descriptors.h"
#include "effects.h"
#include "shared/verdicts/contributions.h"
#include "shared/verdicts/writes.h"
#include "snapshots.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"
#include "tracer/schedule.h"
#include "tracer/tracee.h"

/*
 * A change runs ahead only while all other threads stand still. With more threads than this,
 * stopping them for each change costs more than waiting for the verdicts.
 */
#define MAX_THREADS_TO_HOLD 32

static bool is_concerned(const struct group *group, const struct asc_call *call) {
    FOR_EACH_BINDING (binding, group)
        if (asc_concerns_checks(binding_table(binding)->header, call))
            return true;
    return false;
}

/* Nothing here would understand it. */
static bool refuses_foreign(struct task *task, const struct asc_call *call) {
    FOR_EACH_BINDING (binding, task->group)
        if (binding->image->pool &&
            refuse(task, binding->image, &(struct refusal){*call, ASC_VIOLATES_ABI, {0}}))
            return true;
    return false;
}

/* Every process of the tree ends with its pool, so that whoever started it can start it again. */
static void notice_breakdowns(struct task *task) {
    FOR_EACH_BINDING (binding, task->group) {
        struct image *owner = binding->image;
        if (owner->pool && pool_is_broken(owner->pool) &&
            !(owner->policy.header->flags & ASC_FLAG_AUDIT)) {
            inquiry_notice_breakdown(inquiry_open(task, owner, NULL));
            speculation_of(task)->is_draining = true;
        }
    }
}

/* Afterwards, not even the reason for its death could be told. */
static void notice_hiding(struct task *task, const struct asc_call *call) {
    if (call->number != ASC_NR_prctl || (int)call->arguments[0] != PR_SET_DUMPABLE ||
        call->arguments[1] || task->venture->has_been_warned)
        return;
    task->venture->has_been_warned = true;
    SCOPED_FD tracer = process_open(getpid());
    if (!process_has_capability(tracer, CAP_SYS_PTRACE))
        speculation_abandon(task, NULL,
                            "the process would close itself to the tracer, unless the program is "
                            "started with CAP_SYS_PTRACE");
}

static bool ends_image(const struct asc_call *call) {
    return call->number == ASC_NR_exit_group ||
           asc_operation_of(call->number)->family == ASC_FAMILY_EXEC;
}

static bool is_draining(const struct task *task) {
    return task->group->speculation->is_draining;
}

static bool lacks_room(const struct task *task) {
    return !scans_have_room(task->group);
}

/* Tells the scheduler what the thread waits for. */
static void block(struct task *task) {
    task->is_blocked = is_draining(task) ? is_draining : lacks_room;
}

static enum gate shut(struct task *task) {
    if (!task->keeps_siblings)
        schedule_release_siblings(task);
    block(task);
    return GATE_SHUT;
}

static enum gate wait_for_verdicts(struct task *task) {
    speculation_of(task)->is_draining = true;
    return shut(task);
}

static bool has_few_threads(const struct group *group) {
    const struct task *member = group->members;
    for (size_t count = 0; member && count < MAX_THREADS_TO_HOLD; count++)
        member = member->next_member;
    return !member;
}

static bool only_audits(const struct group *group) {
    FOR_EACH_BINDING (binding, group) {
        const struct asc_header *header = binding_table(binding)->header;
        if (header->check_count && !(header->flags & ASC_FLAG_AUDIT))
            return false;
    }
    return true;
}

static enum gate run_ahead(struct task *task, const struct asc_call *call) {
    enum effect effect = speculation_of(task)->is_draining ? FINAL : effect_at_a_glance(task, call);
    if (effect != UNCERTAIN || !has_few_threads(task->group) ||
        !(speculation_of(task)->inquiries->owner->policy.header->flags & ASC_FLAG_SPECULATES))
        return effect == HARMLESS ? GATE_OPEN : wait_for_verdicts(task);
    /* Audit mode undoes nothing, so it must leave no log for a recovery either. */
    if (only_audits(task->group))
        return GATE_OPEN;
    if (!schedule_hold_siblings(task))
        return GATE_SHUT;
    if (foresee(task, call) == FINAL)
        return wait_for_verdicts(task);
    task->keeps_siblings = task->group->members->next_member != NULL;
    return speculation_of(task)->changer ? GATE_OPEN_AND_WATCHED : GATE_OPEN;
}

static bool shares_memory(const struct task *task, const struct asc_call *call) {
    mode_t access;
    if (call->number == ASC_NR_mmap && !(call->arguments[3] & MAP_SHARED))
        return false;
    if (call->number == ASC_NR_mmap && !(call->arguments[3] & MAP_ANONYMOUS))
        return descriptor_access(task->tid, (int)call->arguments[4], &access) && access & S_IWUSR;
    if (call->number == ASC_NR_clone)
        return (call->arguments[0] & (CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_THREAD)) ==
               CLONE_VM;
    return call->number == ASC_NR_mmap || call->number == ASC_NR_shmat;
}

/* Returns whether there is an input to look at after the call. */
static bool watch_inputs(struct task *task, const struct asc_call *call) {
    struct speculation *speculation = speculation_of(task);
    struct venture *venture = venture_of(task);
    int fd = (int)call->arguments[0];
    bool is_scanned =
        fd >= 0 && (size_t)fd < speculation->input_count && speculation->inputs[fd].is_scanned;
    struct sighting now;
    if (is_scanned && asc_reads(call->number))
        venture->input = fd;
    else if (is_scanned && writes_to_descriptor(call->number) &&
             descriptor_sight(task->tid, fd, &now) &&
             input_is_current(&speculation->inputs[fd], &now))
        venture->output = fd;
    return venture->input >= 0 || venture->output >= 0 ||
           (asc_operation_of(call->number)->family == ASC_FAMILY_OPEN && scans_opens(task->group));
}

enum gate checks_called(struct task *task, const struct asc_call *call) {
    task->keeps_siblings = false;
    if (!bindings_have_checks(task->group))
        return GATE_OPEN;
    if (call->architecture != ASC_NATIVE_ARCHITECTURE || asc_is_foreign(call->number))
        return refuses_foreign(task, call) ? GATE_REFUSED : GATE_OPEN;
    if (!is_concerned(task->group, call))
        return GATE_OPEN;

    struct speculation *speculation = speculation_of(task);
    struct venture *venture = venture_of(task);
    venture->call = *call;
    /* No sibling may add to a file between its last scan and the end. */
    task->keeps_siblings = ends_image(call) && task->group->members->next_member;
    if ((task->keeps_siblings && !schedule_hold_siblings(task)) || speculation->is_draining ||
        speculation->has_failed || !scan_before(task, call))
        return shut(task);
    notice_hiding(task, call);
    notice_breakdowns(task);
    enum gate gate = speculation->inquiries ? run_ahead(task, call) : GATE_OPEN;
    if (gate == GATE_SHUT)
        return gate;

    if (scans_closes(task->group))
        contributions_note(task, call);
    speculation->uses_aio |= call->number == ASC_NR_io_submit;
    speculation->shares_memory |= shares_memory(task, call);
    speculation->holds_leases |=
        call->number == ASC_NR_fcntl && (int)call->arguments[1] == F_SETLEASE;
    speculation->is_exiting |=
        call->number == ASC_NR_exit_group || (call->number == ASC_NR_exit && is_last_thread(task));
    /* Only a call that we know nothing about can change them. */
    venture->knows_credentials &= speculation->inquiries || call->number == ASC_NR_close ||
                                  writes_to_descriptor(call->number) || asc_reads(call->number) ||
                                  asc_operation_of(call->number)->family;
    return watch_inputs(task, call) || task->keeps_siblings ? GATE_OPEN_AND_WATCHED : gate;
}

void checks_postponed(struct task *task) {
    if (!task->venture)
        return;
    settle(task, -1);
    task->venture->input = task->venture->output = -1;
}

void checks_released(struct task *task) {
    if (task->venture)
        task->venture->scanned_below = 0,
        task->venture->has_closed = task->venture->has_been_warned = false;
}

void checks_returned(struct task *task) {
    struct venture *venture = task->venture;
    struct call_state state;
    if (!venture || !tracee_read_state(task->tid, &state))
        return;
    settle(task, state.result);
    struct speculation *speculation = speculation_of(task);
    if (asc_operation_of(state.call.number)->family == ASC_FAMILY_OPEN && state.result >= 0 &&
        scans_opens(task->group))
        *input_at(speculation, venture->input = (int)state.result) = (struct input){0};
    /* What a program writes itself is for the scan at `close`. */
    if (venture->output >= 0)
        descriptor_sight(task->tid, venture->output,
                         &input_at(speculation, venture->output)->sighting);
    venture->output = -1;
}

/* Its entries stay in the log unsettled, as they would if the tracer had died. */
static void forget_running_call(struct task *task) {
    struct speculation *speculation = task->group->speculation;
    if (speculation && speculation->changer == task)
        speculation->changer = NULL, speculation->unsettled = 0;
}

/* Its descriptors are still open, and its parent has yet to hear of its end. */
static bool may_end(struct task *task) {
    struct speculation *speculation = speculation_of(task);
    forget_running_call(task);
    if (speculation->has_failed || !is_last_thread(task))
        return true;
    struct venture *venture = venture_of(task);
    if (!speculation->is_exiting && venture->call.number != ASC_NR_exit_group) {
        struct asc_cursor cursor;
        tracee_read_cursor(task->tid, &cursor);
        venture->call =
            (struct asc_call){cursor.address, {0}, ASC_NR_exit_group, ASC_NATIVE_ARCHITECTURE};
        venture->scanned_below = 0;
    }
    speculation->is_exiting = speculation->is_exiting || scan_at_end(task);
    return speculation->is_exiting && !speculation->inquiries;
}

bool checks_let_go_on(struct task *task) {
    if (!bindings_have_checks(task->group))
        return true;
    if (task->place == AT_END)
        return may_end(task);
    struct venture *venture = venture_of(task);
    struct speculation *speculation = speculation_of(task);
    if (venture->input < 0 || speculation->has_failed || scan_input(task, venture->input))
        venture->input = -1;
    if (venture->input < 0 && !speculation->is_draining)
        return true;
    block(task);
    return false;
}

void checks_born(struct task *parent, struct task *child) {
    if (parent->group->speculation)
        speculation_of(child)->shares_memory = parent->group->speculation->shares_memory;
}

void checks_executed(struct task *task) {
    free(task->venture);
    task->venture = NULL;
    if (task->group->speculation)
        task->group->speculation->shares_memory = false;
}

void checks_gone(struct task *task) {
    forget_running_call(task);
    free(task->venture);
    if (task->group->speculation && !task->group->members->next_member)
        task->group->speculation->group = NULL;
}

bool checks_take_news(void) {
    return speculations_advance();
}

bool checks_expect_news(void) {
    return pools_owe_verdicts();
}
