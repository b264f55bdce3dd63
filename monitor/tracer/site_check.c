/* Applies asc_check to a stopped call, after placing any library loaded since admission. */
#include "site_check.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "admission/children.h"
#include "bindings.h"
#include "core/operation.h"
#include "late_libraries.h"
#include "refuse.h"
#include "tracee.h"

static enum asc_verdict check_own_policy(struct task *task, const struct asc_call *call) {
    enum asc_verdict verdict = asc_check(&task->image->layout.policy, call);
    if (verdict != ASC_VIOLATES_SITE && verdict != ASC_VIOLATES_NUMBER &&
        verdict != ASC_VIOLATES_ARGUMENT)
        return verdict;
    /* A library may have been loaded there since, perhaps in the place of another. */
    SCOPED_FD process = process_open(task->tid);
    verdict = inspect_site(task->image, process, call->site);
    return verdict == ASC_ALLOWED ? asc_check(&task->image->layout.policy, call) : verdict;
}

static enum asc_verdict judge(struct task *task, const struct asc_call *call) {
    enum asc_verdict verdict = task->image->admitted ? check_own_policy(task, call) : ASC_ALLOWED;
    /* A child's `io_uring: allow` must not lift the guard that its ancestors' rules need. */
    bool has_rules = bindings_are_guarded(task->group) || bindings_have_checks(task->group);
    return verdict == ASC_ALLOWED ? asc_check_plain(call, has_rules) : verdict;
}

/* libseccomp and others learn which flags the kernel knows from calls that can add no filter. */
static bool is_seccomp_probe(const struct asc_call *call) {
    uint32_t operation = (uint32_t)call->arguments[0];
    return call->number == ASC_NR_seccomp && operation <= SECCOMP_GET_NOTIF_SIZES &&
           (operation != SECCOMP_SET_MODE_FILTER || !call->arguments[2]);
}

/* The tracer makes the probe itself, since the task may have mapped a filter at address zero. */
static int error_of_probe(const struct asc_call *call) {
    return syscall(SYS_seccomp, call->arguments[0], call->arguments[1], NULL) < 0 ? errno : 0;
}

/*
 * Applies the bound of each ancestor with `children`, once an exec has replaced that ancestor's
 * image. Returns false if the call has been answered.
 */
static bool is_within_bounds(struct task *task, const struct asc_call *call) {
    FOR_EACH_BINDING (binding, task->group) {
        const struct asc_table *table = binding_table(binding);
        if (!table->header->children || binding->image == task->image)
            continue;
        const struct asc_child_verdict answer = asc_check_child(table, call);
        if (answer.verdict == ASC_UNAVAILABLE && !(table->header->flags & ASC_FLAG_AUDIT)) {
            tracee_answer(task->tid, -(int64_t)answer.error);
            return false;
        }
        const struct refusal refusal = {
            .call = *call,
            .violation = answer.verdict,
            .details.source = table->strings + asc_children_of(table)->source,
        };
        if (answer.verdict != ASC_ALLOWED && answer.verdict != ASC_UNAVAILABLE &&
            refuse(task, binding->image, &refusal))
            return false;
    }
    return true;
}

/*
 * Refuses a descendant's call that an ancestor's Landlock rules can't see. The ancestor's own
 * policy has no such call. Returns false if the call has been answered.
 */
static bool is_left_open(struct task *task, const struct asc_call *call) {
    const struct refusal refusal = {.call = *call, .violation = ASC_VIOLATES_DENY};
    FOR_EACH_BINDING (binding, task->group)
        if (binding->image != task->image &&
            binding_table(binding)->header->closed & asc_operation_of(call->number)->family &&
            refuse(task, binding->image, &refusal))
            return false;
    return true;
}

bool site_check(struct task *task, const struct asc_call *call, uint32_t filter_data) {
    struct refusal refusal = {.call = restart_origin(&task->restart, call)};
    refusal.violation = judge(task, &refusal.call);
    if (refusal.violation == ASC_VIOLATES_ESCAPE && is_seccomp_probe(call)) {
        tracee_answer(task->tid, -error_of_probe(call));
        return false;
    }
    /* A filter of the program's own asked for a tracer, and the original has none. */
    if (refusal.violation == ASC_UNAVAILABLE ||
        (refusal.violation == ASC_ALLOWED && filter_data != ASC_FILTER_MARK)) {
        tracee_answer(task->tid, -ENOSYS);
        return false;
    }
    if (refusal.violation != ASC_ALLOWED &&
        refuse(task, task->image->admitted ? task->image : bindings_ancestor(), &refusal))
        return false;
    return is_within_bounds(task, &refusal.call) && is_left_open(task, &refusal.call);
}
