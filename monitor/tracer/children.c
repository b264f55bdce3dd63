#include "children.h"

#include <string.h>

#include "admission/filter.h"
#include "bindings.h"
#include "core/abi_x86_64.h"
#include "features/epochs/settings.h"
#include "shared/verdicts/setup.h"
#include "tracee.h"
#include "verify/fallback.h"
#include "verify/inspect.h"

bool hello_is(const struct asc_call *call) {
    return call->architecture == ASC_NATIVE_ARCHITECTURE && call->number == ASC_NR_prctl &&
           call->arguments[0] == ASC_HELLO;
}

/* Where addresses aren't random, the inherited filter would let calls past another policy. */
static bool inherits_grants(const struct image *image, const struct image *ancestor) {
    if (image_has_same_seal(image, ancestor))
        return false;
    for (size_t i = 0; i < ancestor->policy.grant_count; i++)
        if (image_placement_at(image, ancestor->policy.grants[i].site))
            return true;
    return fallback_covers(ancestor, image);
}

static enum asc_answer send_filter(int tid, uint64_t buffer, const struct image *image) {
    static struct asc_compiler compiler;
    const struct sock_filter *filter;
    uint32_t length = (uint32_t)asc_compile_filter(&compiler, &image->policy, &filter);
    bool sent = tracee_write_memory(tid, buffer + sizeof(struct asc_reply), filter,
                                    length * sizeof *filter) &&
                tracee_write_memory(tid, buffer + offsetof(struct asc_reply, filter_length),
                                    &length, sizeof length);
    return sent ? ASC_ADD_FILTER_AND_ASK_AGAIN : ASC_REFUSED;
}

static enum asc_answer send_refusal(int tid, uint64_t buffer, const struct failure *failure) {
    tracee_write_memory(tid, buffer + offsetof(struct asc_reply, message), failure->message,
                        strlen(failure->message) + 1);
    return ASC_REFUSED;
}

/* A tracer that serves pages has answered by now, so this one records or replays. */
static enum asc_answer refuse_pages(const struct task *task, const struct asc_call *call) {
    struct failure failure;
    fail(&failure, "an encrypted program can't be recorded, replayed or run in tandem, since its "
                   "plain code would be copied; use the original program");
    return send_refusal(task->tid, call->arguments[2], &failure);
}

/* Admission only ever turns a plain image into a bound one, so anyone may ask. */
static enum asc_answer admit(struct task *task, const struct asc_call *call, struct image *bound,
                             const struct image *ancestor) {
    uint64_t preamble = call->arguments[1], buffer = call->arguments[2];
    uint64_t news = call->arguments[3];
    if (news & ASC_WANTS_PAGES)
        return refuse_pages(task, call);
    /* Rules of ours would keep it from ascd's socket, and its state may be here. */
    if (news & ASC_COULD_ASK_DAEMON && !bindings_are_traced(task->group))
        return ASC_ASK_DAEMON_FIRST;
    SCOPED_FD process = process_open(task->tid);
    struct stat owner = {0};
    fstat(process, &owner);
    struct failure failure;
    bool is_sound = inspect_at_start(bound, process, preamble, owner.st_uid, &failure);
    if (is_sound && news & ASC_HAS_TICKET)
        image_leave_to_kernel(bound);
    if (!is_sound || !bindings_can_take(task->group, bound, &failure))
        return send_refusal(task->tid, buffer, &failure);
    bound->policy.traced = true;
    /* Deep rules must see calls that the inherited filter allows, and Landlock comes with a filter.
     */
    if (!(news & ASC_HAS_ADDED_FILTER) &&
        (bindings_lack(task->group, bound) || inherits_grants(bound, ancestor)))
        return send_filter(task->tid, buffer, bound);
    /* A program that has executed itself keeps its pool, but is replayed anew. */
    if (!replay_prepare(bound, &failure) ||
        (bindings_lack(task->group, bound) &&
         !checks_start_later(bound, ancestor, process, &failure)))
        return send_refusal(task->tid, buffer, &failure);
    fallback_log(bound, task->tid);
    image_swap(task->image, bound);
    bindings_add(task->group, task->image);
    return ASC_ADMITTED_AND_TRACED;
}

void hello_answer_for_sites(struct task *task, const struct asc_call *call) {
    struct image *spare = image_new();
    struct failure failure;
    SCOPED_FD process = process_open(task->tid);
    enum asc_answer answer = ASC_ADMITTED_AND_TRACED;
    if (call->arguments[3] & ASC_WANTS_PAGES)
        answer = refuse_pages(task, call);
    else if (!task->image->admitted &&
             inspect_at_start(spare, process, call->arguments[1], geteuid(), &failure))
        spare->policy.traced = true, image_swap(task->image, spare);
    else if (!task->image->admitted)
        answer = send_refusal(task->tid, call->arguments[2], &failure);
    image_release(spare);
    tracee_answer(task->tid, ASC_HELLO + (int64_t)answer);
}

void hello_answer(struct task *task, const struct asc_call *call, const struct image *ancestor) {
    struct image *spare = image_new();
    enum asc_answer answer =
        task->image->admitted ? ASC_ADMITTED_AND_TRACED : admit(task, call, spare, ancestor);
    image_release(spare);
    tracee_answer(task->tid, ASC_HELLO + (int64_t)answer);
}
