/* Decides, for each pair of calls, whether they agree or a rewrite rule excuses the difference. */
#include "comparator.h"

#include <sodium.h>

#include "base/list.h"
#include "compare.h"
#include "core/abi_x86_64.h"
#include "report.h"
#include "rewrites.h"
#include "streams.h"
#include "tracer/restart.h"

#define MAX_DEFERRED_CALLS 16

/* A live call that a `reorder` rule has put off, and that the second program has yet to make. */
struct deferred_call {
    uint64_t process;
    uint32_t thread;
    struct draft call, result;
    struct list_node node;
};

static struct list deferred_calls; /* The oldest comes first. */

static bool agree(const struct record *live, const struct record *second) {
    if (live->number != second->number)
        return false;
    unsigned differing = differing_arguments(live, second);
    return !differing || !(differing & ~rewrites_accept(live, second));
}

static bool is_resized(enum side side, const struct record *call) {
    return rewrite_for(RESIZE, side, call) && stream_field(call);
}

static void drop_deferred(struct deferred_call *deferred) {
    list_remove(&deferred_calls, &deferred->node);
    draft_free(&deferred->call);
    draft_free(&deferred->result);
    free(deferred);
}

/* The decision's records last until the next decision. */
static bool answer_from_deferred(const struct rendezvous *rendezvous, struct decision *decision) {
    static struct draft call, result;
    FOR_EACH_IN_LIST (struct deferred_call, deferred, &deferred_calls, node) {
        if (deferred->thread != rendezvous->thread || !deferred->result.record ||
            !agree(deferred->call.record, rendezvous->own))
            continue;
        draft_copy(&call, deferred->call.record);
        draft_copy(&result, deferred->result.record);
        drop_deferred(deferred);
        *decision =
            (struct decision){.kind = ANSWER, .counterpart = call.record, .answer = result.record};
        return true;
    }
    return false;
}

static bool defer_live_call(const struct rendezvous *rendezvous) {
    size_t count = 0;
    FOR_EACH_IN_LIST (const struct deferred_call, deferred, &deferred_calls, node)
        count += deferred->thread == rendezvous->thread;
    if (count == MAX_DEFERRED_CALLS || !rewrites_let_swap(rendezvous->recorded, rendezvous->own))
        return false;
    struct deferred_call *deferred = allocate(sizeof *deferred);
    *deferred =
        (struct deferred_call){.process = rendezvous->process, .thread = rendezvous->thread};
    draft_copy(&deferred->call, rendezvous->recorded);
    list_append(&deferred_calls, &deferred->node);
    return true;
}

/* A deferred call may be overtaken only by calls that the same rule names. */
static void require_none_deferred(const struct rendezvous *rendezvous) {
    FOR_EACH_IN_LIST (const struct deferred_call, deferred, &deferred_calls, node)
        if (deferred->thread == rendezvous->thread &&
            !rewrites_let_swap(deferred->call.record, rendezvous->own))
            report_final_deviation(
                &(struct rendezvous){.process = rendezvous->process,
                                     .thread = rendezvous->thread,
                                     .recorded = deferred->call.record,
                                     .own = rendezvous->own},
                "the second has not made a call that a `reorder` rule has put off");
}

/*
 * An ignored call returns the rule's result. Without one, a write is complete and any other call
 * returns zero.
 */
static struct decision synthesize_answer(const struct rewrite *rewrite, const struct record *call) {
    static struct draft answer;
    const struct field *data = stream_field(call);
    draft_begin(&answer, RETURN, 0)->value = rewrite->has_result ? rewrite->result
                                             : data && data->kind == FIELD_DATA
                                                 ? (int64_t)data->size
                                                 : 0;
    return (struct decision){.kind = ANSWER, .answer = answer.record};
}

/*
 * libc gets one random word at its first malloc, and sometimes for a temporary name, depending on
 * an address. So either program may make this call alone.
 */
static bool gets_random_word(const struct record *call) {
    return call->number == ASC_NR_getrandom && number_in(find_field(call, 1)) == sizeof(uint64_t);
}

static struct decision synthesize_random_word(void) {
    static struct draft answer;
    draft_begin(&answer, RETURN, 0)->value = sizeof(uint64_t);
    randombytes_buf(draft_add(&answer, 0, FIELD_BYTES, NULL, sizeof(uint64_t)), sizeof(uint64_t));
    return (struct decision){.kind = ANSWER, .answer = answer.record};
}

static struct decision take_as_same(const struct rendezvous *rendezvous, const struct field *name) {
    const struct record *call = rendezvous->own;
    require_none_deferred(rendezvous);
    if (call->number == ASC_NR_close || call->number == ASC_NR_lseek)
        streams_close(rendezvous->process, (uint32_t)number_in(find_field(call, 0)));
    else if (call->number == ASC_NR_dup2 || call->number == ASC_NR_dup3)
        streams_close(rendezvous->process, (uint32_t)number_in(find_field(call, 1)));
    else if (call->number == ASC_NR_exit_group)
        streams_close(rendezvous->process, -1);
    report_progress();
    return (struct decision){.kind = SAME, .counterpart = rendezvous->recorded, .name = name};
}

static struct decision compare(const struct rendezvous *rendezvous) {
    const struct record *live = rendezvous->recorded, *second = rendezvous->own;
    const struct decision skip = {.kind = SKIP};
    struct decision decision;
    if (answer_from_deferred(rendezvous, &decision))
        return decision;
    bool is_live_resized = is_resized(LIVE, live);
    const struct record *answer =
        is_resized(SECOND, second) ? streams_answer(rendezvous, is_live_resized) : NULL;
    if (answer)
        return (struct decision){.kind = ANSWER, .answer = answer};
    if (is_live_resized)
        return skip;
    if (agree(live, second))
        return take_as_same(rendezvous, NULL);
    const struct field *name = temporary_name(live, second);
    if (name)
        return take_as_same(rendezvous, name);

    const struct rewrite *ignored = rewrite_for(IGNORE, SECOND, second);
    if (ignored)
        return synthesize_answer(ignored, second);
    if (rewrite_for(IGNORE, LIVE, live) || gets_random_word(live))
        return skip;
    if (gets_random_word(second))
        return synthesize_random_word();
    if (defer_live_call(rendezvous))
        return skip;
    report_deviation(rendezvous);
}

static void note_result(const struct rendezvous *rendezvous) {
    if (is_resized(LIVE, rendezvous->recorded))
        return streams_take(rendezvous);
    FOR_EACH_IN_LIST (struct deferred_call, deferred, &deferred_calls, node) {
        if (deferred->thread != rendezvous->thread || deferred->result.record)
            continue;
        /* A restarted call comes again in a record of its own. */
        if (is_restart_code(rendezvous->own->value))
            drop_deferred(deferred);
        else
            draft_copy(&deferred->result, rendezvous->own);
        return;
    }
}

/*
 * What is left over is no deviation, since the process may have been killed with the two sides at
 * different points.
 */
static void note_end(uint64_t process) {
    streams_forget(process);
    FOR_EACH_IN_LIST_SAFE (struct deferred_call, deferred, &deferred_calls, node)
        if (deferred->process == process)
            drop_deferred(deferred);
}

const struct comparator tandem_comparator = {
    .compare = compare,
    .note_result = note_result,
    .note_end = note_end,
    .deviate = report_final_deviation,
    .finish = report_end,
};
