#include "comparator.h"

#include <sodium.h>

#include "compare.h"
#include "core/abi_x86_64.h"
#include "report.h"
#include "rewrites.h"
#include "streams.h"
#include "tracer/restart.h"

#define MOST_SET_ASIDE 16

/* A live call that the second has yet to make. */
struct aside {
    uint64_t process;
    uint32_t thread;
    struct draft call, result;
    struct aside *next;
};

static struct aside *asides; /* oldest first */

static bool agree(const struct record *live, const struct record *second) {
    if (live->number != second->number)
        return false;
    unsigned differing = differing_arguments(live, second);
    return !differing || !(differing & ~rewrites_accept(live, second));
}

static bool is_resized(enum side side, const struct record *call) {
    return rewrite_for(RESIZE, side, call) && stream_field(call);
}

static void drop_aside(struct aside **link) {
    struct aside *aside = *link;
    *link = aside->next;
    draft_free(&aside->call), draft_free(&aside->result), free(aside);
}

/* The records last until the next ruling. */
static bool answer_from_asides(const struct meeting *meeting, struct ruling *ruling) {
    static struct draft call, result;
    for (struct aside **link = &asides; *link; link = &(*link)->next) {
        struct aside *aside = *link;
        if (aside->thread != meeting->thread || !aside->result.record ||
            !agree(aside->call.record, meeting->own))
            continue;
        draft_copy(&call, aside->call.record), draft_copy(&result, aside->result.record);
        drop_aside(link);
        *ruling = (struct ruling){ANSWER, call.record, result.record, NULL};
        return true;
    }
    return false;
}

static bool set_aside(const struct meeting *meeting) {
    struct aside **link = &asides;
    size_t count = 0;
    for (; *link; link = &(*link)->next)
        count += (*link)->thread == meeting->thread;
    if (count == MOST_SET_ASIDE || !rewrites_let_swap(meeting->recorded, meeting->own))
        return false;
    *(*link = allocate(sizeof **link)) =
        (struct aside){meeting->process, meeting->thread, .next = NULL};
    draft_copy(&(*link)->call, meeting->recorded);
    return true;
}

/* Calls change places only with those that the same rule names. */
static void require_none_aside(const struct meeting *meeting) {
    for (const struct aside *aside = asides; aside; aside = aside->next)
        if (aside->thread == meeting->thread &&
            !rewrites_let_swap(aside->call.record, meeting->own))
            report_final_deviation(
                &(struct meeting){meeting->process, meeting->thread, aside->call.record,
                                  meeting->own},
                "the second has not made a call that a `reorder` rule has put off");
}

static struct ruling make_up_answer(const struct rewrite *rewrite, const struct record *call) {
    static struct draft answer;
    const struct field *data = stream_field(call);
    draft_begin(&answer, RETURN, 0)->value = rewrite->has_result ? rewrite->result
                                             : data && data->kind == FIELD_DATA
                                                 ? (int64_t)data->size
                                                 : 0;
    return (struct ruling){ANSWER, .answer = answer.record};
}

/* libc draws one at its first malloc, and for a temporary name if some address happens to ask for
 * it. */
static bool draws_a_word(const struct record *call) {
    return call->number == ASC_NR_getrandom && number_in(find_field(call, 1)) == sizeof(uint64_t);
}

static struct ruling make_up_word(void) {
    static struct draft answer;
    draft_begin(&answer, RETURN, 0)->value = sizeof(uint64_t);
    randombytes_buf(draft_add(&answer, 0, FIELD_BYTES, NULL, sizeof(uint64_t)), sizeof(uint64_t));
    return (struct ruling){ANSWER, .answer = answer.record};
}

static struct ruling take_as_same(const struct meeting *meeting, const struct field *name) {
    const struct record *call = meeting->own;
    require_none_aside(meeting);
    if (call->number == ASC_NR_close || call->number == ASC_NR_lseek)
        streams_close(meeting->process, (uint32_t)number_in(find_field(call, 0)));
    else if (call->number == ASC_NR_dup2 || call->number == ASC_NR_dup3)
        streams_close(meeting->process, (uint32_t)number_in(find_field(call, 1)));
    else if (call->number == ASC_NR_exit_group)
        streams_close(meeting->process, -1);
    report_progress();
    return (struct ruling){SAME, meeting->recorded, NULL, name};
}

static struct ruling rule(const struct meeting *meeting) {
    const struct record *live = meeting->recorded, *second = meeting->own;
    struct ruling ruling = {ANSWER, NULL, NULL, NULL}, pass_over = {PASS_OVER, NULL, NULL, NULL};
    bool is_live_resized = is_resized(LIVE, live),
         is_live_ignored = rewrite_for(IGNORE, LIVE, live);
    if (answer_from_asides(meeting, &ruling) ||
        (is_resized(SECOND, second) && (ruling.answer = streams_answer(meeting, is_live_resized))))
        return ruling;
    if (is_live_resized)
        return pass_over;
    if (agree(live, second))
        return take_as_same(meeting, NULL);
    if ((ruling.name = temporary_name(live, second)))
        return take_as_same(meeting, ruling.name);

    const struct rewrite *ignored = rewrite_for(IGNORE, SECOND, second);
    if (ignored)
        return make_up_answer(ignored, second);
    if (is_live_ignored || draws_a_word(live))
        return pass_over;
    if (draws_a_word(second))
        return make_up_word();
    if (set_aside(meeting))
        return pass_over;
    report_deviation(meeting);
}

static void note_result(const struct meeting *meeting) {
    if (is_resized(LIVE, meeting->recorded))
        return streams_take(meeting);
    for (struct aside **link = &asides; *link; link = &(*link)->next)
        if ((*link)->thread == meeting->thread && !(*link)->result.record)
            return is_restart_code(meeting->own->value)
                       ? drop_aside(link)
                       : draft_copy(&(*link)->result, meeting->own);
}

/* It may have been killed, with the two sides at different points. */
static void note_end(uint64_t process) {
    streams_forget(process);
    for (struct aside **link = &asides; *link;)
        if ((*link)->process == process)
            drop_aside(link);
        else
            link = &(*link)->next;
}

const struct referee tandem_referee = {rule, note_result, note_end, report_final_deviation,
                                       report_end};
