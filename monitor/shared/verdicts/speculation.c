/* Keeps each process's pending checks in order, and acts on their verdicts. */
#include "speculation.h"

#include <stdarg.h>
#include <stdio.h>

#include "setup.h"
#include "shared/undo/rollback.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"
#include "write_tracking.h"

#define MAX_PENDING_CHECKS 1024
#define MAX_SNAPSHOTS_SIZE (256 << 20)

static struct list speculations;
static uint64_t last_number;

static struct image *first_with_checks(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (pool_of(binding->image))
            return binding->image;
    return NULL;
}

/* The speculation outlives its process, until its last verdict has been acted on. */
static void outlive_group(void *data) {
    struct speculation *speculation = data;
    speculation->group = NULL;
}

static struct attachment_key speculation_key = {.destroy = outlive_group};
static struct attachment_key scan_state_key = {.destroy = free};

struct speculation *speculation_find(const struct group *group) {
    return attachment_get(&group->attachments, &speculation_key);
}

struct speculation *speculation_of(struct task *task) {
    struct group *group = task->group;
    struct speculation *speculation = speculation_find(group);
    if (speculation)
        return speculation;
    speculation = allocate(sizeof *speculation);
    speculation->group = group;
    list_prepend(&speculations, &speculation->node);
    undo_log_init(&speculation->undo_log, checks_undo_area(), task->tid,
                  first_with_checks(group)->program);
    return attachment_set(&group->attachments, &speculation_key, speculation);
}

struct scan_state *scan_state_find(const struct task *task) {
    return attachment_get(&task->attachments, &scan_state_key);
}

struct scan_state *scan_state_of(struct task *task) {
    struct scan_state *state = scan_state_find(task);
    if (state)
        return state;
    state = allocate(sizeof *state);
    state->input = state->output = -1;
    return attachment_set(&task->attachments, &scan_state_key, state);
}

void scan_state_drop(struct task *task) {
    attachment_set(&task->attachments, &scan_state_key, NULL);
}

const struct credentials *credentials_of(struct task *task) {
    struct scan_state *scan_state = scan_state_of(task);
    if (!scan_state->knows_credentials)
        scan_state->knows_credentials = credentials_read(&scan_state->credentials, task->tid);
    return scan_state->knows_credentials ? &scan_state->credentials : NULL;
}

static struct pending_check *next_pending_check(const struct pending_check *pending_check) {
    return LIST_ITEM(struct pending_check, pending_check->node.next, node);
}

/* Visits the pending checks of all processes. */
#define FOR_EACH_PENDING_CHECK(pending_check)                                                      \
    FOR_EACH_IN_LIST (const struct speculation, each, &speculations, node)                         \
        FOR_EACH_IN_LIST (struct pending_check, pending_check, &each->pending_checks, node)

struct pending_check *pending_check_open_ahead(struct task *task, struct image *owner) {
    struct speculation *speculation = speculation_of(task);
    struct pending_check *pending_check = allocate(sizeof *pending_check);
    speculation->latest = ++last_number;
    *pending_check = (struct pending_check){
        .verdict.number = speculation->latest,
        .owner = image_share(owner),
        .requester = {.tid = task->tid, .image = image_share(task->image)},
        .call = scan_state_of(task)->call,
        .snapshot = -1,
    };
    list_append(&speculation->pending_checks, &pending_check->node);
    return pending_check;
}

struct pending_check *pending_check_open(struct task *task, struct image *owner, const char *path) {
    struct speculation *speculation = speculation_of(task);
    struct pending_check *pending_check = pending_check_open_ahead(task, owner);
    pending_check->path = path ? copy_string(path) : NULL;
    speculation->is_draining |=
        speculation->shares_memory || !(image_header(owner)->flags & ASC_FLAG_SPECULATES);
    return pending_check;
}

struct pending_check *pending_check_find(uint64_t number) {
    FOR_EACH_PENDING_CHECK (pending_check)
        if (pending_check->verdict.number == number)
            return pending_check;
    return NULL;
}

void speculation_abandon(struct task *task, const char *path, const char *format, ...) {
    struct verdict verdict = {.answer = UNCHECKED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.finding, sizeof verdict.finding, format, arguments);
    va_end(arguments);
    struct pending_check *pending_check =
        pending_check_open(task, first_with_checks(task->group), path);
    verdict.number = pending_check->verdict.number;
    pending_check->verdict = verdict;
    speculation_of(task)->is_draining = true;
}

bool pending_checks_have_room(void) {
    uint64_t count = 0, size = 0;
    FOR_EACH_PENDING_CHECK (pending_check) {
        count++;
        size += pending_check->size;
    }
    return count < MAX_PENDING_CHECKS && size < MAX_SNAPSHOTS_SIZE;
}

static void release_file(struct pending_check *pending_check) {
    close_descriptor(&pending_check->snapshot);
    entry_free(&pending_check->written);
    pending_check->written = NULL;
    pending_check->size = 0;
}

static void close_oldest(struct speculation *speculation) {
    struct pending_check *pending_check = oldest_pending_check(speculation);
    list_remove(&speculation->pending_checks, &pending_check->node);
    image_release(pending_check->owner);
    image_release(pending_check->requester.image);
    release_file(pending_check);
    free(pending_check->path);
    free(pending_check);
}

static enum asc_verdict violation_of(enum answer answer, const struct asc_check *check) {
    if (answer != FLAGGED)
        return answer == DIVERGED ? ASC_VIOLATES_DIVERGENCE : ASC_VIOLATES_UNCHECKED;
    return check->occasions & ASC_WHEN_STORE    ? ASC_VIOLATES_LEAK
           : check->occasions & ASC_WHEN_BRANCH ? ASC_VIOLATES_TAINT
                                                : ASC_VIOLATES_FLAGGED;
}

static struct refusal refusal_for(const struct pending_check *pending_check,
                                  const char *aftermath) {
    const struct verdict *verdict = &pending_check->verdict;
    const struct asc_table *table = &pending_check->owner->sealed.table;
    const struct asc_check *check = &table->checks[verdict->check % table->header->check_count];
    return (struct refusal){
        .call = pending_check->call,
        .violation = violation_of(verdict->answer, check),
        .details.target = pending_check->path,
        .details.source = pending_check->is_about_a_check ? table->strings + check->source : NULL,
        .details.finding = verdict->finding,
        .details.aftermath = aftermath && *aftermath ? aftermath : NULL,
    };
}

/*
 * Returns a task through which an explanation can reach the process's standard error. Any thread
 * that has not ended will do.
 */
static const struct task *reporting_thread(const struct speculation *speculation,
                                           struct pending_check *pending_check) {
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            if (task->place != AT_END || task->activity == TASK_DEFERRED)
                pending_check->requester.tid = task->tid;
    return &pending_check->requester;
}

static void undo_and_explain(struct speculation *speculation, struct pending_check *pending_check) {
    struct failure summary;
    bool is_flagged_file = pending_check->verdict.answer == FLAGGED && pending_check->written;
    const struct flagged_file flagged_file = {.entry = pending_check->written,
                                              .snapshot = pending_check->snapshot,
                                              .written_range = pending_check->written_range};
    const struct task *thread = reporting_thread(speculation, pending_check);
    int tid = speculation->group ? thread->tid : 0;
    if (roll_back(&speculation->undo_log, tid, is_flagged_file ? &flagged_file : NULL, &summary))
        written_range_forget(pending_check->written->file, ANY_SERIAL);
    else if (is_flagged_file)
        written_range_pass_on(pending_check->written->file, pending_check->written_range);
    const struct refusal refusal = refusal_for(pending_check, summary.message);
    explain(thread, pending_check->owner, &refusal, ASC_KILLED);
}

/* One call can close several files. Returns true once all of them have their verdicts. */
static bool has_all_verdicts_of_call(const struct pending_check *pending_check) {
    for (const struct pending_check *next = next_pending_check(pending_check);
         pending_check->verdict.answer != PENDING && next && next->joins_previous;
         next = next_pending_check(next))
        pending_check = next;
    return pending_check->verdict.answer != PENDING;
}

/*
 * Undoes, explains and kills. The kill comes last, so that whoever sees the process die finds its
 * files already restored.
 */
static void stop(struct speculation *speculation, struct pending_check *pending_check) {
    undo_and_explain(speculation, pending_check);
    while ((pending_check = next_pending_check(pending_check)) && pending_check->joins_previous)
        if (pending_check->verdict.answer == FLAGGED)
            undo_and_explain(speculation, pending_check);
    undo_log_close(&speculation->undo_log);
    speculation->has_failed = true;
    while (has_pending_checks(speculation))
        close_oldest(speculation);
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            kill_process(task);
}

static bool advance(struct speculation *speculation) {
    bool has_advanced = false;
    /* A running call's changes can be neither undone nor committed yet. */
    while (!speculation->changing_task && has_pending_checks(speculation)) {
        struct pending_check *oldest = oldest_pending_check(speculation);
        if (oldest->verdict.answer == PENDING)
            break;
        if (oldest->verdict.answer != PASSED) {
            const struct refusal refusal = refusal_for(oldest, NULL);
            bool is_fatal = !(image_header(oldest->owner)->flags & ASC_FLAG_AUDIT);
            if (is_fatal && !has_all_verdicts_of_call(oldest))
                break;
            if (is_fatal) {
                stop(speculation, oldest);
                return true;
            }
            if (is_first_occurrence(oldest->requester.image, &refusal))
                explain(reporting_thread(speculation, oldest), oldest->owner, &refusal,
                        ASC_AUDITED);
        }
        const struct pending_check *next = next_pending_check(oldest);
        undo_log_commit(&speculation->undo_log, next ? next->verdict.number : UINT64_MAX);
        close_oldest(speculation);
        has_advanced = true;
    }
    speculation->is_draining &= has_pending_checks(speculation);
    return has_advanced;
}

static void conclude(struct pending_check *pending_check, struct verdict verdict) {
    pending_check->is_about_a_check = verdict.number != 0;
    verdict.number = pending_check->verdict.number;
    pending_check->verdict = verdict;
    if (verdict.answer == PASSED && pending_check->written)
        written_range_forget(pending_check->written->file, pending_check->written_range_serial);
    /* The snapshot is freed now, since this check may wait a long time behind a slower one. */
    if (verdict.answer != FLAGGED)
        release_file(pending_check);
}

void pending_check_notice_breakdown(struct pending_check *pending_check) {
    if (pending_check->verdict.answer == PENDING && pool_of(pending_check->owner) &&
        pool_is_broken(pool_of(pending_check->owner)))
        conclude(pending_check, pool_of(pending_check->owner)->breakdown);
}

void pending_check_conclude(const struct verdict *verdict) {
    struct pending_check *pending_check = pending_check_find(verdict->number);
    if (pending_check)
        conclude(pending_check, *verdict);
}

void pending_check_audit(uint64_t number, struct verdict verdict) {
    const struct pending_check *pending_check = pending_check_find(number);
    if (!pending_check)
        return;
    struct pending_check audited = *pending_check;
    audited.verdict = verdict;
    audited.is_about_a_check = true;
    const struct refusal refusal = refusal_for(&audited, NULL);
    if (is_first_occurrence(audited.requester.image, &refusal))
        explain(&audited.requester, audited.owner, &refusal, ASC_AUDITED);
}

static void deliver(const struct verdict *verdict) {
    if (verdict->answer != BROKEN) {
        pending_check_conclude(verdict);
        return;
    }
    FOR_EACH_PENDING_CHECK (pending_check)
        pending_check_notice_breakdown(pending_check);
}

bool speculations_advance(void) {
    bool has_advanced = false;
    for (struct verdict verdict; pools_collect(&verdict); has_advanced = true)
        deliver(&verdict);
    FOR_EACH_IN_LIST_SAFE (struct speculation, each, &speculations, node) {
        has_advanced |= advance(each);
        if (each->group || has_pending_checks(each))
            continue;
        list_remove(&speculations, &each->node);
        undo_log_close(&each->undo_log);
        mapped_files_free(&each->mapped);
        ARRAY_FREE(&each->inputs);
        free(each);
    }
    return has_advanced;
}
