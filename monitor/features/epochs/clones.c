#include "clones.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "shared/verdicts/speculation.h"
#include "tracer/schedule.h"
#include "tracer/tracee.h"

/* No check is this much slower than the program, but a clone that has diverged may never end. */
#define WORST_SLOWDOWN 1000

struct epoch *epochs;
static bool has_news;

/* Clones that have been killed, until the tracer hears of their end. */
static struct ending {
    struct epoch_state *epoch_state;
    struct clone clone;
    struct ending *next;
} * endings;

void clones_note_news(void) {
    has_news = true;
}

static struct epoch **link_to(const struct epoch *epoch) {
    struct epoch **link = &epochs;
    while (*link != epoch)
        link = &(*link)->next;
    return link;
}

static struct task *follow(struct epoch *epoch, struct clone clone) {
    struct task *task = task_add(clone.tid);
    task_join(task, epoch->epoch_state->image, NULL);
    task->has_run = epoch_task_of(task)->is_clone = true, epoch_task_of(task)->epoch = epoch;
    epoch->epoch_state->child_count++;
    return task;
}

static void end_child(struct epoch_state *epoch_state, struct clone *clone) {
    struct task *task = task_find(clone->tid);
    if (!task->last_status)
        kill(clone->tid, SIGKILL);
    struct ending *ending = allocate(sizeof *ending);
    *ending = (struct ending){epoch_state, *clone, endings};
    endings = ending;
    *clone = (struct clone){0};
    epoch_task_of(task)->epoch = NULL;
}

static void let_clone_go(struct epoch *epoch) {
    if (!epoch->clone.tid)
        return;
    figures_add_clone(&epoch->epoch_state->figures, epoch->clone.tid);
    end_child(epoch->epoch_state, &epoch->clone);
    if (epoch->snapshot.tid)
        end_child(epoch->epoch_state, &epoch->snapshot);
    epoch->busy_since = 0;
    has_news = true;
}

static void conclude_oldest(struct epoch *epoch, struct verdict verdict) {
    struct stretch *stretch = epoch->stretches;
    epoch->stretches = stretch->next;
    verdict.number = stretch->pending_check;
    pending_check_conclude(&verdict);
    free(stretch);
    has_news = true;
}

void epoch_fail(struct epoch *epoch, enum answer answer, uint32_t check, const char *format, ...) {
    struct verdict verdict = {.answer = answer, .check = check};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.finding, sizeof verdict.finding, format, arguments);
    va_end(arguments);
    if (answer == FLAGGED && epoch->epoch_state->replay->audits)
        return pending_check_audit(epoch->stretches ? epoch->stretches->pending_check : 0, verdict);
    if (epoch->failure.answer == PENDING)
        epoch->failure = verdict;
    let_clone_go(epoch);
    has_news = true;
    struct epoch *before = epoch_before(epoch);
    if (before)
        epoch_fail(before, answer, check, "%s", verdict.finding);
}

struct epoch *epoch_new(struct epoch_state *epoch_state, struct clone clone,
                        const struct failure *failure) {
    struct epoch *epoch = *link_to(NULL) = allocate(sizeof *epoch);
    *epoch = (struct epoch){epoch_state, clone, .busy_since = monotonic_nanoseconds()};
    if (clone.tid) {
        struct task *task = follow(epoch, clone);
        figures_note_clones(&epoch_state->figures, ++epoch_state->clone_count);
        if (clone.is_ready)
            schedule_resume(task, 0);
    }
    if (clone.is_too_late)
        epoch->failure.answer = PASSED, let_clone_go(epoch);
    else if (!clone.is_ready)
        epoch_fail(epoch, UNCHECKED, epoch_state->replay->first_check, "%s", failure->message);
    return epoch;
}

void epoch_add(struct epoch *epoch, const struct script *script, uint64_t pending_check) {
    if (epoch->script_size + script->size > AREA_SIZE)
        epoch_fail(epoch, UNCHECKED, epoch->epoch_state->replay->first_check,
                   "an epoch's script has no room");
    if (epoch->clone.tid && script->size &&
        !tracee_write_memory(epoch->clone.tid, SCRIPT_AREA + epoch->script_size, script->bytes,
                             script->size))
        epoch_fail(epoch, UNCHECKED, epoch->epoch_state->replay->first_check,
                   "a clone can't be given its script: %m");
    struct stretch **link = &epoch->stretches;
    while (*link)
        link = &(*link)->next;
    *(*link = allocate(sizeof **link)) =
        (struct stretch){epoch->script_size += script->size, pending_check, NULL};
    has_news = true;
}

void epoch_end(struct epoch *epoch, struct epoch *goal, bool holds_goal) {
    epoch->is_over = has_news = true, epoch->goal = goal, epoch->holds_goal = holds_goal;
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
    before->snapshot = fork_snapshot(epoch->clone.tid, epoch->epoch_state->replay);
    if (before->snapshot.tid)
        follow(before, before->snapshot);
    /* With no room for another process, the two epochs run one after the other. */
    before->holds_goal = !before->snapshot.is_ready;
    return true;
}

bool epoch_has_turn(const struct epoch *epoch) {
    const struct epoch *first = epochs;
    while (first->epoch_state != epoch->epoch_state)
        first = first->next;
    return first == epoch;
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
           (epoch->epoch_state->replay->parameters.taint != TAINT_INLINE || epoch_has_turn(epoch));
}

/* The oldest come first, since output waits for those. */
static bool has_core(const struct epoch *epoch) {
    uint32_t taken = 0;
    bool is_older = true;
    FOR_EACH_EPOCH (each) {
        is_older &= each != epoch;
        if (each != epoch)
            taken += each->busy_since ? each->given > 0 : is_older && has_work(each);
    }
    return taken < epoch->epoch_state->replay->workers;
}

bool epoch_goes_on(struct epoch *epoch, uint64_t done) {
    done = done < epoch->given ? done : epoch->given;
    while (epoch->stretches && epoch->stretches->end <= done)
        conclude_oldest(epoch, (struct verdict){.answer = PASSED});
    if (epoch->is_over && done == epoch->script_size && !epoch_before(epoch))
        let_clone_go(epoch);
    return has_work(epoch) && has_core(epoch);
}

void clone_has_gone(struct task *task) {
    if (epoch_task_of(task)->epoch)
        epoch_fail(epoch_task_of(task)->epoch, UNCHECKED,
                   epoch_task_of(task)->epoch->epoch_state->replay->first_check,
                   "a clone has been killed");
    struct ending **link = &endings, *ending;
    while ((ending = *link)->clone.tid != task->tid)
        link = &ending->next;
    struct epoch_state *epoch_state = ending->epoch_state;
    epoch_state->zombies =
        resize(epoch_state->zombies, epoch_state->zombie_count + 1, sizeof *epoch_state->zombies);
    epoch_state->zombies[epoch_state->zombie_count++] = ending->clone.own_pid;
    epoch_state->child_count--;
    epoch_state->clone_count -= !ending->clone.is_snapshot;
    *link = ending->next;
    free(ending);
    has_news = true;
}

size_t clones_in_flight(const struct epoch_state *epoch_state) {
    size_t count = 0;
    FOR_EACH_EPOCH (each)
        count += each->epoch_state == epoch_state && each->is_over;
    return count;
}

void clones_dismiss(const struct epoch_state *epoch_state) {
    FOR_EACH_EPOCH (each)
        if (each->epoch_state == epoch_state)
            let_clone_go(each);
}

void clones_mind_the_time(void) {
    uint64_t now = monotonic_nanoseconds();
    FOR_EACH_EPOCH (each) {
        const struct replay *replay = each->epoch_state->replay;
        if (each->clone.tid && each->busy_since &&
            now - each->busy_since > replay->patience + WORST_SLOWDOWN * each->length)
            epoch_fail(each, UNCHECKED, replay->first_check,
                       "a clone has not come to an end within the check's `timeout`");
    }
}

static void remove_epoch(struct epoch *epoch) {
    *link_to(epoch) = epoch->next;
    FOR_EACH_EPOCH (each) {
        each->goal = each->goal == epoch ? NULL : each->goal;
        if (each->epoch_state == epoch->epoch_state)
            epoch_tell_turn(each);
    }
    free(epoch);
    has_news = true;
}

bool clones_advance(void) {
    for (struct epoch *epoch = epochs, *next; epoch; epoch = next) {
        next = epoch->next;
        while (!epoch->clone.tid && epoch->stretches) {
            conclude_oldest(epoch, epoch->failure);
            /* That one has ended the process, unless in audit mode, which has now been told. */
            epoch->failure.answer = PASSED;
        }
        if (!epoch->clone.tid && epoch->is_over)
            remove_epoch(epoch);
    }
    bool had_news = has_news;
    has_news = false;
    return had_news;
}
