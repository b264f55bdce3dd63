/* Reads a call's operands, checks them against the rules, and lets the call run or refuses it. */
#include "decide.h"

#include <errno.h>
#include <fcntl.h>

#include "caller.h"
#include "image_state.h"
#include "name_lock.h"
#include "permit.h"
#include "redirect.h"
#include "states.h"
#include "tracer/refuse.h"
#include "tracer/schedule.h"
#include "tracer/tracee.h"
#include "unwatched.h"
#include "verify/describe.h"

static bool refuse_outright(struct task *task, const struct binding *binding,
                            const struct asc_call *call, enum asc_verdict violation) {
    const struct refusal refusal = {
        .call = *call,
        .violation = violation,
        .details.source = source_of_restriction(binding_table(binding), ~0u),
    };
    return refuse(task, binding->image, &refusal);
}

/*
 * Refuses a call that could bypass the rules, and one of a foreign ABI. Returns true if the call
 * has not been refused and some rule watches it.
 */
static bool passes_guards(struct task *task, const struct asc_call *call) {
    bool is_foreign = call->architecture != ASC_NATIVE_ARCHITECTURE || asc_is_foreign(call->number);
    bool is_watched = false;
    FOR_EACH_BINDING (binding, task->group) {
        const struct asc_header *header = binding_table(binding)->header;
        if (asc_is_guarded(header) && (is_foreign || asc_is_bypass(header, call)) &&
            refuse_outright(task, binding, call,
                            is_foreign ? ASC_VIOLATES_ABI : ASC_VIOLATES_BYPASS))
            return false;
        is_watched |= asc_is_intercepted(header, call);
    }
    return is_watched && !is_foreign;
}

static enum next_step refuse_uncheckable(struct task *task, const struct request *request,
                                         enum asc_verdict violation) {
    FOR_EACH_BINDING (binding, task->group)
        if (binding_table(binding)->header->inspected & request->operation->family &&
            refuse_outright(task, binding, &request->call, violation))
            break;
    return GO_ON;
}

/*
 * Returns the root directory of the first program in the group that has rules on paths. No process
 * can change its root once such rules bind it.
 */
static int root_of(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (binding_table(binding)->header->inspected)
            return image_root(binding->image);
    return -1;
}

static bool has_our_user(int tid) {
    struct stat status;
    return stat(proc_directory(tid).path, &status) < 0 || status.st_uid == geteuid();
}

/*
 * The tracer may be able to search directories that the task can't. If the kernel won't see the
 * path's own spelling, the task first tries it with a stat, so that file permissions keep their
 * effect. Returns true if the call has been replaced by such a probe.
 */
static bool starts_probe(struct task *task, const struct request *request, int error) {
    struct pending_call *pending_call = pending_call_find(task);
    for (size_t i = 0; i < request->count; i++) {
        const struct operand *operand = &request->operands[i];
        bool is_unseen = operand->is_path && !operand->is_descriptor &&
                         (error || operand->destination.is_indirect) && !operand->lookup.resolve;
        if (!is_unseen || pending_call->probed >> i & 1 || has_our_user(task->tid))
            continue;
        struct slot *slot = &pending_call->slot;
        size_t size = strlen(operand->spelling) + 1;
        if (!slot_reserve(slot, argument_buffer_of(task->image), size))
            return false;
        /* The probe passes no buffer, so a lookup that succeeds ends in EFAULT. */
        struct asc_call probe = {
            .number = ASC_NR_newfstatat,
            .arguments = {(uint64_t)operand->lookup.dirfd, slot_put(slot, operand->spelling, size),
                          0, operand->lookup.last == FOLLOW_LAST ? 0 : AT_SYMLINK_NOFOLLOW}};
        tracee_replace_call(task->tid, &probe);
        pending_call->probed |= 1u << i;
        pending_call->stage = PROBING;
        return true;
    }
    return false;
}

static enum next_step fail_call(const struct task *task, int error) {
    tracee_answer(task->tid, -error);
    return GO_ON;
}

static uint64_t caller_for(const struct binding *binding, const struct task *task,
                           uint64_t caller) {
    return binding_is_own(binding, task) ? caller : ASC_UNKNOWN_CALLER;
}

/* Checks the allowances and then the state rules. Returns REPORT_RETURN if the call may run. */
static enum next_step check_rules(struct task *task, struct request *request) {
    uint64_t caller = caller_of(task);
    FOR_EACH_BINDING (binding, task->group)
        if (!permit(task, binding, request, caller_for(binding, task, caller)))
            return GO_ON;

    /* A call that transfers the rest of an interrupted one has already made its moves. */
    bool is_remainder = task->restart.active && task->restart.done;
    FOR_EACH_BINDING (binding, task->group) {
        if (is_remainder || !binding_is_own(binding, task))
            continue;
        struct refusal refusal = {.call = pending_call_find(task)->call, .details.caller = caller};
        enum state_verdict state_verdict = states_plan(task, binding, request, caller, &refusal);
        if (request->count && request->operands[0].name[0])
            refusal.details.target = request->operands[0].name;
        if (state_verdict == MUST_WAIT)
            return ASK_AGAIN_LATER;
        if (state_verdict == MAY_NOT_MOVE && refuse(task, binding->image, &refusal))
            return GO_ON;
    }
    return REPORT_RETURN;
}

static enum next_step run_unchanged(struct task *task, struct request *request) {
    enum next_step step = check_rules(task, request);
    if (step != REPORT_RETURN)
        return step;
    if (!states_need_result(task))
        return GO_ON;
    pending_call_find(task)->stage = RUNNING;
    return REPORT_RETURN;
}

static enum next_step run_redirected(struct task *task, struct request *request) {
    struct pending_call *pending_call = pending_call_find(task);
    if (request->operation->family & ASC_MOVERS) {
        name_lock_release_each(unwatched_has_returned);
        if (!name_lock_may_move(pending_call, request))
            return ASK_AGAIN_LATER;
    }
    /* A guess has passed the rules already. */
    enum next_step step = request_is_guess(request) ? REPORT_RETURN : check_rules(task, request);
    if (step != REPORT_RETURN)
        return step;

    struct redirection plan;
    struct asc_call replacement;
    int error = redirect_plan(&plan, request, task);
    if (error)
        return error == EPERM ? refuse_uncheckable(task, request, ASC_VIOLATES_BYPASS)
                              : fail_call(task, error);
    /* Siblings that are stopped now were stopped all through this check, so what it read holds. */
    if ((plan.needs_stopped_siblings && !schedule_hold_siblings(task)) ||
        !redirect_apply(&plan, request, argument_buffer_of(task->image), &pending_call->slot,
                        &replacement))
        return ASK_AGAIN_LATER;
    if (!plan.needs_stopped_siblings && !task->keeps_siblings)
        schedule_release_siblings(task);

    name_lock_acquire(pending_call, request, plan.needs_name_lock);
    pending_call->is_redirected = true;
    pending_call->is_guess = request_is_guess(request);
    pending_call->has_other_route = plan.has_other_route;
    pending_call->may_be_outdated = request->operation->family == ASC_FAMILY_OPEN;
    pending_call->uses_openat2 = pending_call->may_be_outdated && !plan.avoids_openat2;
    pending_call->stage = RUNNING;
    if (unwatched_start(task, &replacement))
        return GO_ON;
    if (plan.pin.directory) {
        error = pin_open(&pending_call->pin, task, request, plan.pin);
        replacement.arguments[0] = (uint64_t)pending_call->pin.fd;
    }
    /* At the return, this error may have the call repeated, just as the kernel's own would. */
    if (error)
        tracee_answer(task->tid, -error);
    else
        tracee_replace_call(task->tid, &replacement);
    return REPORT_RETURN;
}

static void begin_pending_call(struct task *task, const struct asc_call *call) {
    struct pending_call *pending_call = pending_call_of(task);
    if (!pending_call->is_repeating || !asc_equal(call, &pending_call->call, sizeof *call))
        *pending_call = (struct pending_call){
            .task = task, .call = *call, .spawn_caller = pending_call->spawn_caller};
    memset(pending_call->progress, 0, sizeof pending_call->progress);
    pending_call->is_redirected = false;
    name_lock_release(pending_call);
}

/* A guess can only let an open run. To refuse or report one, or to make a move, takes a walk. */
static bool is_plainly_allowed(struct task *task, struct request *request) {
    uint64_t caller = caller_of(task);
    FOR_EACH_BINDING (binding, task->group)
        if (!permit_is_certain(binding, request, caller_for(binding, task, caller)))
            return false;
    return true;
}

static bool may_guess(const struct task *task) {
    FOR_EACH_BINDING (binding, task->group)
        if (binding_table(binding)->header->move_count)
            return false;
    return !pending_call_find(task)->attempts && redirect_has_openat2(task);
}

static int read_request(struct task *task, struct request *request, const struct asc_call *call,
                        bool is_enforced) {
    if (!is_enforced || !may_guess(task))
        return request_read(request, task->tid, root_of(task->group), call);
    int error = request_guess(request, task->tid, root_of(task->group), call);
    return request_is_guess(request) && !is_plainly_allowed(task, request) ? request_walk(request)
                                                                           : error;
}

static enum next_step decide(struct task *task, const struct asc_call *call) {
    static struct request request;
    uint32_t family = asc_operation_of(call->number)->family;
    request.count = 0;
    if (!(family & bindings_inspected(task->group, false)))
        return run_unchanged(task, &request);
    if (!name_lock_may_resolve(task))
        return ASK_AGAIN_LATER;

    /* Audit mode reports violations, but never changes a call. */
    bool is_enforced = family & bindings_inspected(task->group, true);
    int error = read_request(task, &request, call, is_enforced);
    if (error == EPERM || (is_enforced && request.count &&
                           argument_buffer_of(task->image)->stage != ARGUMENT_BUFFER_READY))
        return refuse_uncheckable(task, &request, ASC_VIOLATES_UNREADABLE);
    if (is_enforced && starts_probe(task, &request, error))
        return REPORT_RETURN;
    if (error)
        return is_enforced ? fail_call(task, error) : GO_ON;
    permit_distrust_own_links(task->group, &request);
    return is_enforced && request.count ? run_redirected(task, &request)
                                        : run_unchanged(task, &request);
}

enum next_step rules_decide(struct task *task, const struct asc_call *call) {
    if (!task->group->binding_count || !passes_guards(task, call))
        return GO_ON;
    begin_pending_call(task, call);
    enum next_step step = decide(task, call);
    pending_call_find(task)->is_repeating = step == ASK_AGAIN_LATER;
    return step;
}
