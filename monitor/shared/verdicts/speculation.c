#include "speculation.h"

#include <stdarg.h>
#include <stdio.h>

#include "contributions.h"
#include "setup.h"
#include "shared/undo/rollback.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"

#define MAX_INQUIRIES 1024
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

struct venture *scan_state_find(const struct task *task) {
    return attachment_get(&task->attachments, &scan_state_key);
}

struct venture *venture_of(struct task *task) {
    struct venture *state = scan_state_find(task);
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
    struct venture *venture = venture_of(task);
    if (!venture->knows_credentials)
        venture->knows_credentials = credentials_read(&venture->credentials, task->tid);
    return venture->knows_credentials ? &venture->credentials : NULL;
}

struct inquiry *inquiry_open_ahead(struct task *task, struct image *owner) {
    struct speculation *speculation = speculation_of(task);
    struct inquiry **link = &speculation->inquiries;
    while (*link)
        link = &(*link)->next;
    *(*link = allocate(sizeof **link)) = (struct inquiry){
        .verdict.number = speculation->latest = ++last_number,
        .owner = image_share(owner),
        .asker = {.tid = task->tid, .image = image_share(task->image)},
        .call = venture_of(task)->call,
        .snapshot = -1,
    };
    return *link;
}

struct inquiry *inquiry_open(struct task *task, struct image *owner, const char *path) {
    struct speculation *speculation = speculation_of(task);
    struct inquiry *inquiry = inquiry_open_ahead(task, owner);
    inquiry->path = path ? copy_string(path) : NULL;
    speculation->is_draining |=
        speculation->shares_memory || !(image_header(owner)->flags & ASC_FLAG_SPECULATES);
    return inquiry;
}

struct inquiry *inquiry_find(uint64_t number) {
    for (const struct speculation *each = speculations; each; each = each->next)
        for (struct inquiry *inquiry = each->inquiries; inquiry; inquiry = inquiry->next)
            if (inquiry->verdict.number == number)
                return inquiry;
    return NULL;
}

void speculation_abandon(struct task *task, const char *path, const char *format, ...) {
    struct verdict verdict = {.answer = UNCHECKED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.finding, sizeof verdict.finding, format, arguments);
    va_end(arguments);
    struct inquiry *inquiry = inquiry_open(task, first_with_checks(task->group), path);
    verdict.number = inquiry->verdict.number;
    inquiry->verdict = verdict;
    speculation_of(task)->is_draining = true;
}

bool inquiries_have_room(void) {
    uint64_t count = 0, size = 0;
    for (const struct speculation *each = speculations; each; each = each->next)
        for (const struct inquiry *inquiry = each->inquiries; inquiry; inquiry = inquiry->next)
            count++, size += inquiry->size;
    return count < MAX_INQUIRIES && size < MAX_SNAPSHOTS_SIZE;
}

static void let_file_go(struct inquiry *inquiry) {
    close_descriptor(&inquiry->snapshot);
    entry_free(&inquiry->written);
    inquiry->written = NULL, inquiry->size = 0;
}

static void close_oldest(struct speculation *speculation) {
    struct inquiry *inquiry = speculation->inquiries;
    speculation->inquiries = inquiry->next;
    image_release(inquiry->owner);
    image_release(inquiry->asker.image);
    let_file_go(inquiry);
    free(inquiry->path);
    free(inquiry);
}

static enum asc_verdict violation_of(enum answer answer, const struct asc_check *check) {
    if (answer != FLAGGED)
        return answer == DIVERGED ? ASC_VIOLATES_DIVERGENCE : ASC_VIOLATES_UNCHECKED;
    return check->occasions & ASC_WHEN_STORE    ? ASC_VIOLATES_LEAK
           : check->occasions & ASC_WHEN_BRANCH ? ASC_VIOLATES_TAINT
                                                : ASC_VIOLATES_FLAGGED;
}

static struct refusal refusal_for(const struct inquiry *inquiry, const char *aftermath) {
    const struct verdict *verdict = &inquiry->verdict;
    const struct asc_table *table = &inquiry->owner->sealed.table;
    const struct asc_check *check = &table->checks[verdict->check % table->header->check_count];
    return (struct refusal){
        inquiry->call,
        violation_of(verdict->answer, check),
        {.target = inquiry->path,
         .source = inquiry->is_about_a_check ? table->strings + check->source : NULL,
         .finding = verdict->finding,
         .aftermath = aftermath && *aftermath ? aftermath : NULL},
    };
}

/* Any thread will do to find the process's standard error, unless it has ended. */
static const struct task *spokesman(const struct speculation *speculation,
                                    struct inquiry *inquiry) {
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            if (task->place != AT_END || task->activity == TASK_DEFERRED)
                inquiry->asker.tid = task->tid;
    return &inquiry->asker;
}

static void undo_and_explain(struct speculation *speculation, struct inquiry *inquiry) {
    struct failure account;
    bool is_suspect = inquiry->verdict.answer == FLAGGED && inquiry->written;
    const struct suspect suspect = {inquiry->written, inquiry->snapshot, inquiry->contribution};
    const struct task *thread = spokesman(speculation, inquiry);
    int tid = speculation->group ? thread->tid : 0;
    if (roll_back(&speculation->journal, tid, is_suspect ? &suspect : NULL, &account))
        contribution_forget(inquiry->written->file, ANY_SERIAL);
    else if (is_suspect)
        contribution_pass_on(inquiry->written->file, inquiry->contribution);
    const struct refusal refusal = refusal_for(inquiry, account.message);
    explain(thread, inquiry->owner, &refusal, ASC_KILLED);
}

static bool is_whole_call_judged(const struct inquiry *inquiry) {
    while (inquiry->verdict.answer != PENDING && inquiry->next && inquiry->next->joins_previous)
        inquiry = inquiry->next;
    return inquiry->verdict.answer != PENDING;
}

/* The kill comes last, so that whoever sees the process die finds its files as they should be. */
static void stop(struct speculation *speculation, struct inquiry *inquiry) {
    undo_and_explain(speculation, inquiry);
    while ((inquiry = inquiry->next) && inquiry->joins_previous)
        if (inquiry->verdict.answer == FLAGGED)
            undo_and_explain(speculation, inquiry);
    journal_close(&speculation->journal);
    speculation->has_failed = true;
    while (speculation->inquiries)
        close_oldest(speculation);
    if (speculation->group)
        FOR_EACH_MEMBER (task, speculation->group)
            kill_process(task);
}

static bool advance(struct speculation *speculation) {
    bool has_advanced = false;
    /* A running call's changes can be neither undone nor forgotten yet. */
    for (struct inquiry *oldest; !speculation->changer && (oldest = speculation->inquiries) &&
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
    speculation->is_draining &= speculation->inquiries != NULL;
    return has_advanced;
}

static void conclude(struct inquiry *inquiry, struct verdict verdict) {
    inquiry->is_about_a_check = verdict.number != 0;
    verdict.number = inquiry->verdict.number;
    inquiry->verdict = verdict;
    if (verdict.answer == PASSED && inquiry->written)
        contribution_forget(inquiry->written->file, inquiry->contribution_serial);
    /* It may have a long wait behind a slower one. */
    if (verdict.answer != FLAGGED)
        let_file_go(inquiry);
}

void inquiry_notice_breakdown(struct inquiry *inquiry) {
    if (inquiry->verdict.answer == PENDING && pool_of(inquiry->owner) &&
        pool_is_broken(pool_of(inquiry->owner)))
        conclude(inquiry, pool_of(inquiry->owner)->last_words);
}

void inquiry_conclude(const struct verdict *verdict) {
    struct inquiry *inquiry = inquiry_find(verdict->number);
    if (inquiry)
        conclude(inquiry, *verdict);
}

void inquiry_audit(uint64_t number, struct verdict verdict) {
    const struct inquiry *inquiry = inquiry_find(number);
    if (!inquiry)
        return;
    struct inquiry judged = *inquiry;
    judged.verdict = verdict, judged.is_about_a_check = true;
    const struct refusal refusal = refusal_for(&judged, NULL);
    if (is_news(judged.asker.image, &refusal))
        explain(&judged.asker, judged.owner, &refusal, ASC_AUDITED);
}

static void hand_out(const struct verdict *verdict) {
    if (verdict->answer != BROKEN)
        return inquiry_conclude(verdict);
    for (const struct speculation *each = speculations; each; each = each->next)
        for (struct inquiry *inquiry = each->inquiries; inquiry; inquiry = inquiry->next)
            inquiry_notice_breakdown(inquiry);
}

bool speculations_advance(void) {
    bool has_advanced = false;
    for (struct verdict verdict; pools_collect(&verdict); has_advanced = true)
        hand_out(&verdict);
    for (struct speculation **link = &speculations, *each; (each = *link);) {
        has_advanced |= advance(each);
        if (each->group || each->inquiries) {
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
