/* Keeps the list of all epochs in flight, for all processes. */
#include "clones.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "shared/verdicts/speculation.h"
#include "tracer/schedule.h"
#include "tracer/tracee.h"

/* No check is this much slower than the program, but a clone that has diverged may never end. */
#define WORST_SLOWDOWN 1000

#define FOR_EACH_EPOCH(each) FOR_EACH_IN_LIST (struct epoch, each, &epochs, node)

static struct list epochs; /* The oldest comes first. */
static bool has_events;

/* A clone or snapshot that has been killed, and whose end the tracer has yet to see. */
struct killed_clone {
    struct epoch_state *epoch_state;
    struct clone clone;
};

static ARRAY(struct killed_clone) killed_clones;

void clones_note_event(void) {
    has_events = true;
}

/* Returns NULL if all parts have their verdicts. */
static struct script_part *oldest_part(const struct epoch *epoch) {
    return LIST_ITEM(struct script_part, epoch->parts.first, node);
}

static struct task *add_clone_task(struct epoch *epoch, struct clone clone) {
    struct task *task = task_add(clone.tid);
    task_join(task, epoch->epoch_state->image, NULL);
    task->has_run = true;
    epoch_task_of(task)->is_clone = true;
    epoch_task_of(task)->epoch = epoch;
    epoch->epoch_state->child_count++;
    return task;
}

static void end_child(struct epoch_state *epoch_state, struct clone *clone) {
    struct task *task = task_find(clone->tid);
    if (!task->last_status)
        kill(clone->tid, SIGKILL);
    ARRAY_APPEND(&killed_clones,
                 (struct killed_clone){.epoch_state = epoch_state, .clone = *clone});
    *clone = (struct clone){0};
    epoch_task_of(task)->epoch = NULL;
}

static void end_clone(struct epoch *epoch) {
    if (!epoch->clone.tid)
        return;
    statistics_add_clone(&epoch->epoch_state->statistics, epoch->clone.tid);
    end_child(epoch->epoch_state, &epoch->clone);
    if (epoch->snapshot.tid)
        end_child(epoch->epoch_state, &epoch->snapshot);
    epoch->busy_since = 0;
    has_events = true;
}

static void conclude_oldest(struct epoch *epoch, struct verdict verdict) {
    struct script_part *part = oldest_part(epoch);
    list_remove(&epoch->parts, &part->node);
    verdict.number = part->pending_check;
    pending_check_conclude(&verdict);
    free(part);
    has_events = true;
}

void epoch_fail(struct epoch *epoch, enum answer answer, uint32_t check, const char *format, ...) {
    struct verdict verdict = {.answer = answer, .check = check};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.finding, sizeof verdict.finding, format, arguments);
    va_end(arguments);
    if (answer == FLAGGED && epoch->epoch_state->settings->audits)
        return pending_check_audit(oldest_part(epoch) ? oldest_part(epoch)->pending_check : 0,
                                   verdict);
    if (epoch->failure.answer == PENDING)
        epoch->failure = verdict;
    end_clone(epoch);
    has_events = true;
    struct epoch *before = epoch_before(epoch);
    if (before)
        epoch_fail(before, answer, check, "%s", verdict.finding);
}

struct epoch *epoch_new(struct epoch_state *epoch_state, struct clone clone,
                        const struct failure *failure) {
    struct epoch *epoch = allocate(sizeof *epoch);
    *epoch = (struct epoch){
        .epoch_state = epoch_state, .clone = clone, .busy_since = monotonic_nanoseconds()};
    list_append(&epochs, &epoch->node);
    if (clone.tid) {
        struct task *task = add_clone_task(epoch, clone);
        statistics_note_clones(&epoch_state->statistics, ++epoch_state->clone_count);
        if (clone.is_ready)
            schedule_resume(task, 0);
    }
    if (clone.is_too_late) {
        epoch->failure.answer = PASSED;
        end_clone(epoch);
    } else if (!clone.is_ready) {
        epoch_fail(epoch, UNCHECKED, epoch_state->settings->first_check, "%s", failure->message);
    }
    return epoch;
}

void epoch_add(struct epoch *epoch, const struct script *script, uint64_t pending_check) {
    if (epoch->script_size + script->count > AREA_SIZE)
        epoch_fail(epoch, UNCHECKED, epoch->epoch_state->settings->first_check,
                   "an epoch's script has no room");
    if (epoch->clone.tid && script->count &&
        !tracee_write_memory(epoch->clone.tid, SCRIPT_AREA + epoch->script_size, script->items,
                             script->count))
        epoch_fail(epoch, UNCHECKED, epoch->epoch_state->settings->first_check,
                   "a clone can't be given its script: %m");
    epoch->script_size += script->count;
    struct script_part *part = allocate(sizeof *part);
    *part = (struct script_part){.end = epoch->script_size, .pending_check = pending_check};
    list_append(&epoch->parts, &part->node);
    has_events = true;
}

void epoch_end(struct epoch *epoch, struct epoch *goal, bool holds_goal) {
    has_events = true;
    epoch->is_over = true;
    epoch->goal = goal;
    epoch->holds_goal = holds_goal;
    if (goal && !goal->clone.tid)
        epoch_fail(epoch, UNCHECKED, goal->failure.check, "%s", goal->failure.finding);
}

struct epoch *epoch_before(const struct epoch *epoch) {
    FOR_EACH_EPOCH (each)
        if (each->goal == epoch && each->clone.tid && (each->holds_goal || !each->has_digests))
            return each;
    return NULL;
}

bool epoch_leave_snapshot(const struct epoch *epoch) {
    struct epoch *before = epoch_before(epoch);
    if (!before || before->holds_goal || before->snapshot.tid)
        return false;
    before->snapshot = fork_snapshot(epoch->clone.tid, epoch->epoch_state->settings);
    if (before->snapshot.tid)
        add_clone_task(before, before->snapshot);
    /* With no room for another process, the two epochs run one after the other. */
    before->holds_goal = !before->snapshot.is_ready;
    return true;
}

bool epoch_has_turn(const struct epoch *epoch) {
    FOR_EACH_EPOCH (each)
        if (each->epoch_state == epoch->epoch_state)
            return each == epoch;
    return false;
}

void epoch_tell_turn(const struct epoch *epoch) {
    if (epoch->clone.tid && epoch_has_turn(epoch))
        tracee_write_memory(epoch->clone.tid,
                            TRANSLATOR_BASE + offsetof(struct start_parameters, has_turn),
                            &(bool){true}, sizeof(bool));
}

static bool has_work(const struct epoch *epoch) {
    return epoch->clone.tid && epoch->given < epoch->script_size &&
           (!epoch->goal || epoch->has_digests) && !epoch_before(epoch) &&
           (epoch->epoch_state->settings->parameters.taint != TAINT_INLINE ||
            epoch_has_turn(epoch));
}

/* At most `workers` clones run at once. The oldest go first, since output waits for them. */
static bool has_core(const struct epoch *epoch) {
    uint32_t taken = 0;
    bool is_older = true;
    FOR_EACH_EPOCH (each) {
        is_older &= each != epoch;
        if (each != epoch)
            taken += each->busy_since ? each->given > 0 : is_older && has_work(each);
    }
    return taken < epoch->epoch_state->settings->workers;
}

bool epoch_goes_on(struct epoch *epoch, uint64_t done) {
    done = done < epoch->given ? done : epoch->given;
    while (oldest_part(epoch) && oldest_part(epoch)->end <= done)
        conclude_oldest(epoch, (struct verdict){.answer = PASSED});
    if (epoch->is_over && done == epoch->script_size && !epoch_before(epoch))
        end_clone(epoch);
    return has_work(epoch) && has_core(epoch);
}

void clone_has_gone(struct task *task) {
    struct epoch *epoch = epoch_task_of(task)->epoch;
    if (epoch)
        epoch_fail(epoch, UNCHECKED, epoch->epoch_state->settings->first_check,
                   "a clone has been killed");
    /* Either the tracer had killed it, or epoch_fail has just done so. */
    size_t index = 0;
    while (killed_clones.items[index].clone.tid != task->tid)
        index++;
    struct killed_clone killed = killed_clones.items[index];
    ARRAY_REMOVE(&killed_clones, index);
    struct epoch_state *epoch_state = killed.epoch_state;
    ARRAY_APPEND(&epoch_state->zombies, killed.clone.own_pid);
    epoch_state->child_count--;
    epoch_state->clone_count -= !killed.clone.is_snapshot;
    has_events = true;
}

size_t clones_in_flight(const struct epoch_state *epoch_state) {
    size_t count = 0;
    FOR_EACH_EPOCH (each)
        count += each->epoch_state == epoch_state && each->is_over;
    return count;
}

void clones_end_all(const struct epoch_state *epoch_state) {
    FOR_EACH_EPOCH (each)
        if (each->epoch_state == epoch_state)
            end_clone(each);
}

void clones_check_timeouts(void) {
    uint64_t now = monotonic_nanoseconds();
    FOR_EACH_EPOCH (each) {
        const struct epoch_settings *settings = each->epoch_state->settings;
        if (each->clone.tid && each->busy_since &&
            now - each->busy_since > settings->timeout + WORST_SLOWDOWN * each->length)
            epoch_fail(each, UNCHECKED, settings->first_check,
                       "a clone has not come to an end within the check's `timeout`");
    }
}

static void remove_epoch(struct epoch *epoch) {
    list_remove(&epochs, &epoch->node);
    FOR_EACH_EPOCH (each) {
        each->goal = each->goal == epoch ? NULL : each->goal;
        if (each->epoch_state == epoch->epoch_state)
            epoch_tell_turn(each);
    }
    free(epoch);
    has_events = true;
}

bool clones_advance(void) {
    FOR_EACH_IN_LIST_SAFE (struct epoch, epoch, &epochs, node) {
        while (!epoch->clone.tid && oldest_part(epoch)) {
            conclude_oldest(epoch, epoch->failure);
            /* One verdict is enough: it has ended the process, or audit mode has reported it. */
            epoch->failure.answer = PASSED;
        }
        if (!epoch->clone.tid && epoch->is_over)
            remove_epoch(epoch);
    }
    bool had_events = has_events;
    has_events = false;
    return had_events;
}
