/* Answers the ASC_ADMIT request of a hardened program that is already being traced. */
#include "children.h"

#include <string.h>
#include <sys/ptrace.h>

#include "admission/fallback.h"
#include "admission/filter.h"
#include "admission/overtaken.h"
#include "admission/service.h"
#include "admission/sigsys.h"
#include "bindings.h"
#include "core/abi_x86_64.h"
#include "dispatch.h"
#include "tracee.h"
#include "verify/inspect.h"

bool is_runtime_request(const struct asc_call *call, uint64_t option) {
    return call->architecture == ASC_NATIVE_ARCHITECTURE && call->number == ASC_NR_prctl &&
           call->arguments[0] == option;
}

/*
 * Returns whether the ancestor's filter allows calls from addresses where this image has code. That
 * happens without address randomization, and those calls would bypass the image's policy.
 */
static bool inherits_grants(const struct image *image, const struct image *ancestor) {
    if (image_has_same_seal(image, ancestor))
        return false;
    for (size_t i = 0; i < ancestor->layout.policy.grant_count; i++)
        if (asc_placement_at(&image->layout, ancestor->layout.policy.grants[i].site))
            return true;
    return asc_fallback_covers(&ancestor->layout, &image->layout);
}

/* Returns the filter that the task must add to run this image. Its length is zero if none. */
static struct sock_fprog missing_filter(const struct task *task, const struct image *image) {
    static struct asc_compiler compiler;
    bool adds_binding = bindings_lack(task->group, image);
    if (!adds_binding && !inherits_grants(image, bindings_ancestor()))
        return (struct sock_fprog){0};
    const struct sock_filter *code;
    size_t length = asc_compile_filter(&compiler, &image->layout.policy, &code);
    const struct sock_fprog own = {.len = (unsigned short)length,
                                   .filter = (struct sock_filter *)code};
    /*
     * A new binding needs a filter of its own: deep rules must see calls that the inherited filter
     * allows, and the runtime enters Landlock only when it installs a filter.
     */
    return adds_binding ? own : carried_filters_choose(&task->filters, own);
}

static enum asc_answer send_filter(int tid, uint64_t buffer, struct sock_fprog filter) {
    uint32_t length = filter.len;
    bool sent = tracee_write_memory(tid, buffer + sizeof(struct asc_reply), filter.filter,
                                    length * sizeof *filter.filter) &&
                tracee_write_memory(tid, buffer + offsetof(struct asc_reply, filter_length),
                                    &length, sizeof length);
    return sent ? ASC_ADD_FILTER_AND_ASK_AGAIN : ASC_REFUSED;
}

static enum asc_answer send_refusal(int tid, uint64_t buffer, const struct failure *failure) {
    tracee_write_memory(tid, buffer + offsetof(struct asc_reply, message), failure->message,
                        strlen(failure->message) + 1);
    return ASC_REFUSED;
}

/*
 * The paging feature would have answered this request already, so this tracer is one of
 * asc-tandem's, which lack that feature.
 */
static enum asc_answer refuse_pages(const struct task *task, const struct asc_call *call) {
    struct failure failure;
    fail(&failure, "an encrypted program can't be recorded, replayed or run in tandem, since its "
                   "plain code would be copied; use the original program");
    return send_refusal(task->tid, call->arguments[2], &failure);
}

static void put_under_tracer(struct image *image, const struct asc_call *request) {
    image->layout.policy.traced = true;
    asc_grant_load_checks(&image->layout, request->arguments[4]);
}

/*
 * A service copy can't write its own code if the unit forbids writable code, since the ancestors'
 * rules refuse /proc/self/mem. It gets this one patch, and its policy binds it from then on.
 */
static void write_exec_patch(int tid, const struct image *image, uint64_t address) {
    struct asc_exec_patch patch;
    if (!address || !asc_service_of(&image->sealed.table) ||
        !tracee_read_memory(tid, address, &patch, sizeof patch))
        return;
    for (size_t i = 0; i < ASC_COUNT(patch.stub); i++)
        if (ptrace(PTRACE_POKETEXT, tid, patch.stub_address + i * sizeof *patch.stub,
                   patch.stub[i]) < 0)
            return;
    ptrace(PTRACE_POKETEXT, tid, patch.jump_address, patch.jump);
}

/* A runtime asks twice, and in between it adds the filter and the Landlock rules of one seal. */
static bool is_same_as_before(struct task *task, const struct image *bound,
                              struct failure *failure) {
    static struct attachment_key key = {.destroy = free};
    struct asc_header *first = attachment_ensure(&task->image->attachments, &key, sizeof *first);
    if (!first->version)
        *first = *image_header(bound);
    return asc_divide_rules_alike(first, image_header(bound)) ||
           fail(failure, ASC_OVERTAKEN "; " ASC_START_AGAIN);
}

/* Anyone may ask for admission, since it only gives a policy to an image that had none. */
static enum asc_answer admit(struct task *task, const struct asc_call *call, struct image *bound) {
    const struct image *ancestor = bindings_ancestor();
    uint64_t preamble = call->arguments[1], buffer = call->arguments[2];
    uint64_t flags = call->arguments[3];
    if (flags & ASC_WANTS_PAGES)
        return refuse_pages(task, call);
    /*
     * If this tracer enforces rules, they would keep the child from ascd's socket, and the child's
     * state may be here.
     */
    if (flags & ASC_COULD_ASK_DAEMON && !bindings_are_traced(task->group))
        return ASC_ASK_DAEMON_FIRST;
    SCOPED_FD process = process_open(task->tid);
    struct stat owner = {0};
    fstat(process, &owner);
    struct failure failure;
    bool is_verified =
        inspect_at_start(bound, process, preamble, owner.st_uid, store_check_signature, &failure);
    is_verified = is_verified && is_same_as_before(task, bound, &failure);
    if (is_verified && flags & ASC_HAS_TICKET)
        image_leave_to_kernel(bound);
    if (!is_verified || !bindings_can_take(task->group, bound, &failure))
        return send_refusal(task->tid, buffer, &failure);
    put_under_tracer(bound, call);
    const struct sock_fprog filter = missing_filter(task, bound);
    if (filter.len && !(flags & ASC_HAS_ADDED_FILTER))
        return send_filter(task->tid, buffer, filter);
    /* The runtime ends the process if it can't install the filter, so it has done that by now. */
    if (filter.len)
        carried_filters_add(&task->filters, filter);
    const struct admission_context context = {
        .image = bound,
        .tid = task->tid,
        .process = process,
        .preamble = preamble,
        .access_logs = -1,
        .ancestor = ancestor,
        .adds_binding = bindings_lack(task->group, bound),
    };
    if (!features_admit(&context, &failure))
        return send_refusal(task->tid, buffer, &failure);
    fallback_log(bound, task->tid);
    write_exec_patch(task->tid, bound, call->arguments[5]);
    image_adopt(task->image, bound);
    bindings_add(task->group, task->image);
    return ASC_ADMITTED_AND_TRACED;
}

static enum asc_answer admit_sites(struct task *task, const struct asc_call *call,
                                   struct image *bound) {
    if (call->arguments[3] & ASC_WANTS_PAGES)
        return refuse_pages(task, call);
    if (task->image->admitted)
        return ASC_ADMITTED_AND_TRACED;
    struct failure failure;
    SCOPED_FD process = process_open(task->tid);
    if (!inspect_at_start(bound, process, call->arguments[1], geteuid(), store_check_signature,
                          &failure))
        return send_refusal(task->tid, call->arguments[2], &failure);
    put_under_tracer(bound, call);
    image_adopt(task->image, bound);
    return ASC_ADMITTED_AND_TRACED;
}

void child_admit_sites_only(struct task *task, const struct asc_call *call) {
    struct image *spare = image_new();
    enum asc_answer answer = admit_sites(task, call, spare);
    image_release(spare);
    tracee_answer(task->tid, ASC_ADMIT + (int64_t)answer);
}

void child_admit(struct task *task, const struct asc_call *call) {
    struct image *spare = image_new();
    enum asc_answer answer =
        task->image->admitted ? ASC_ADMITTED_AND_TRACED : admit(task, call, spare);
    image_release(spare);
    tracee_answer(task->tid, ASC_ADMIT + (int64_t)answer);
}
