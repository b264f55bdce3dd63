#include "speculation.h"

#include <stdarg.h>
#include <stdio.h>

#include "contributions.h"
#include "setup.h"
#include "shared/undo/rollback.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"

#define MAX_PENDING_CHECKS 1024
#define MAX_SNAPSHOTS_SIZE (256 << 20)

static struct speculation *speculations;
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
    *speculation = (struct speculation){.group = group, .next = speculations};
    speculations = speculation;
    journal_init(&speculation->journal, checks_home(), task->tid,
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

struct pending_check *pending_check_open_ahead(struct task *task, struct image *owner) {
    struct speculation *speculation = speculation_of(task);
    struct pending_check **link = &speculation->pending_checks;
    while (*link)
        link = &(*link)->next;
    *(*link = allocate(sizeof **link)) = (struct pending_check){
        .verdict.number = speculation->latest = ++last_number,
        .owner = image_share(owner),
        .asker = {.tid = task->tid, .image = image_share(task->image)},
        .call = scan_state_of(task)->call,
        .snapshot = -1,
    };
    return *link;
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
    for (const struct speculation *each = speculations; each; each = each->next)
        for (struct pending_check *pending_check = each->pending_checks; pending_check;
             pending_check = pending_check->next)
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
    for (const struct speculation *each = speculations; each; each = each->next)
        for (const struct pending_check *pending_check = each->pending_checks; pending_check;
             pending_check = pending_check->next)
            count++, size += pending_check->size;
    return count < MAX_PENDING_CHECKS && size < MAX_SNAPSHOTS_SIZE;
}

static void let_file_go(struct pending_check *pending_check) {
    close_descriptor(&pending_check->snapshot);
    entry_free(&pending_check->written);
    pending_check->written = NULL, pending_check->size = 0;
}

static void close_oldest(struct speculation *speculation) {
    struct pending_check *pending_check = speculation->pending_checks;
    speculation->pending_checks = pending_check->next;
    image_release(pending_check->owner);
    image_release(pending_check->asker.image);
    let_file_go(pending_check);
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
        pending_check->call,
        violation_of(verdict->answer, check),
        {.target = pending_check->path,
         .source = pending_check->is_about_a_check ? table->strings + check->source : NULL,
         .finding = verdict->finding,
         .aftermath = aftermath && *aftermath ? aftermath : NULL},
    };
}

/* Any thread will do to find the process's standard error, unless it has ended. */
static const struct task *spokesman(const struct speculation *speculation,
                                    struct pending_check *pending_check) {
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            if (task->place != AT_END || task->activity == TASK_DEFERRED)
                pending_check->asker.tid = task->tid;
    return &pending_check->asker;
}

static void undo_and_explain(struct speculation *speculation, struct pending_check *pending_check) {
    struct failure account;
    bool is_suspect = pending_check->verdict.answer == FLAGGED && pending_check->written;
    const struct suspect suspect = {pending_check->written, pending_check->snapshot,
                                    pending_check->contribution};
    const struct task *thread = spokesman(speculation, pending_check);
    int tid = speculation->group ? thread->tid : 0;
    if (roll_back(&speculation->journal, tid, is_suspect ? &suspect : NULL, &account))
        contribution_forget(pending_check->written->file, ANY_SERIAL);
    else if (is_suspect)
        contribution_pass_on(pending_check->written->file, pending_check->contribution);
    const struct refusal refusal = refusal_for(pending_check, account.message);
    explain(thread, pending_check->owner, &refusal, ASC_KILLED);
}

static bool is_whole_call_judged(const struct pending_check *pending_check) {
    while (pending_check->verdict.answer != PENDING && pending_check->next &&
           pending_check->next->joins_previous)
        pending_check = pending_check->next;
    return pending_check->verdict.answer != PENDING;
}

/* The kill comes last, so that whoever sees the process die finds its files as they should be. */
static void stop(struct speculation *speculation, struct pending_check *pending_check) {
    undo_and_explain(speculation, pending_check);
    while ((pending_check = pending_check->next) && pending_check->joins_previous)
        if (pending_check->verdict.answer == FLAGGED)
            undo_and_explain(speculation, pending_check);
    journal_close(&speculation->journal);
    speculation->has_failed = true;
    while (speculation->pending_checks)
        close_oldest(speculation);
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            kill_process(task);
}

static bool advance(struct speculation *speculation) {
    bool has_advanced = false;
    /* A running call's changes can be neither undone nor forgotten yet. */
    for (struct pending_check *oldest;
         !speculation->changer && (oldest = speculation->pending_checks) &&
         oldest->verdict.answer != PENDING;
         has_advanced = true) {
        if (oldest->verdict.answer != PASSED) {
            const struct refusal refusal = refusal_for(oldest, NULL);
            bool is_fatal = !(image_header(oldest->owner)->flags & ASC_FLAG_AUDIT);
            if (is_fatal && !is_whole_call_judged(oldest))
                break;
            if (is_fatal)
                return stop(speculation, oldest), true;
            if (is_news(oldest->asker.image, &refusal))
                explain(spokesman(speculation, oldest), oldest->owner, &refusal, ASC_AUDITED);
        }
        journal_commit(&speculation->journal,
                       oldest->next ? oldest->next->verdict.number : UINT64_MAX);
        close_oldest(speculation);
    }
    speculation->is_draining &= speculation->pending_checks != NULL;
    return has_advanced;
}

static void conclude(struct pending_check *pending_check, struct verdict verdict) {
    pending_check->is_about_a_check = verdict.number != 0;
    verdict.number = pending_check->verdict.number;
    pending_check->verdict = verdict;
    if (verdict.answer == PASSED && pending_check->written)
        contribution_forget(pending_check->written->file, pending_check->contribution_serial);
    /* It may have a long wait behind a slower one. */
    if (verdict.answer != FLAGGED)
        let_file_go(pending_check);
}

void pending_check_notice_breakdown(struct pending_check *pending_check) {
    if (pending_check->verdict.answer == PENDING && pool_of(pending_check->owner) &&
        pool_is_broken(pool_of(pending_check->owner)))
        conclude(pending_check, pool_of(pending_check->owner)->last_words);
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
    struct pending_check judged = *pending_check;
    judged.verdict = verdict, judged.is_about_a_check = true;
    const struct refusal refusal = refusal_for(&judged, NULL);
    if (is_news(judged.asker.image, &refusal))
        explain(&judged.asker, judged.owner, &refusal, ASC_AUDITED);
}

static void hand_out(const struct verdict *verdict) {
    if (verdict->answer != BROKEN)
        return pending_check_conclude(verdict);
    for (const struct speculation *each = speculations; each; each = each->next)
        for (struct pending_check *pending_check = each->pending_checks; pending_check;
             pending_check = pending_check->next)
            pending_check_notice_breakdown(pending_check);
}

bool speculations_advance(void) {
    bool has_advanced = false;
    for (struct verdict verdict; pools_collect(&verdict); has_advanced = true)
        hand_out(&verdict);
    for (struct speculation **link = &speculations, *each; (each = *link);) {
        has_advanced |= advance(each);
        if (each->group || each->pending_checks) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        journal_close(&each->journal);
        mapped_files_free(&each->mapped);
        free(each->inputs);
        free(each);
    }
    return has_advanced;
}
