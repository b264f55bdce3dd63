/* Answers the runtime's ASC_LOADING requests. */
#include "loads.h"

#include <errno.h>
#include <limits.h>

#include "core/abi_x86_64.h"
#include "tracer/children.h"
#include "tracer/refuse.h"
#include "tracer/tracee.h"
#include "verify/inspect.h"

static bool is_watched(const struct task *task) {
    return task->group->binding_count > 0;
}

static bool checks_loads(const struct image *image) {
    return image->admitted && image_header(image)->flags & ASC_FLAG_LOAD_CHECKS &&
           !image->layout.fallback_cause;
}

static bool send_table(int tid, uint64_t to, const struct asc_layout *layout) {
    uint64_t size = sizeof(struct asc_seal) + layout->table.sealed_size;
    bool is_sent = tracee_write_memory(tid, to + offsetof(struct asc_placed_table, size), &size,
                                       sizeof size) &&
                   tracee_write_memory(tid, to + offsetof(struct asc_placed_table, table),
                                       layout->table.seal, size);
    for (size_t i = 0; is_sent && i < layout->placement_count; i++) {
        const struct asc_placement *placement = &layout->placements[i];
        if (placement->object != ASC_NO_OBJECT)
            is_sent = tracee_write_memory(tid, to + placement->object * sizeof placement->bias,
                                          &placement->bias, sizeof placement->bias);
    }
    return is_sent;
}

/* A table is no secret, and the request for admission that follows reports any failure. */
static bool hand_over_table(const struct task *task, uint64_t preamble, uint64_t to,
                            bool needs_load_checks) {
    SCOPED_FD process = process_open(task->tid);
    struct stat owner = {0};
    fstat(process, &owner);
    struct image *image = image_new();
    struct failure failure;
    inspect_at_start(image, process, preamble, owner.st_uid, store_check_signature, &failure);
    bool is_sent = (needs_load_checks ? checks_loads(image) : image->admitted) &&
                   send_table(task->tid, to, &image->layout);
    image_release(image);
    return is_sent;
}

/* The program supplies all these details. By lying, it can only add an event about itself. */
static bool report(const struct task *task, uint64_t violation, uint64_t target_at,
                   uint64_t finding_at) {
    char target[PATH_MAX], finding[ASC_NAME_SIZE];
    if (!checks_loads(task->image) || !asc_is_from_load_checks(violation) ||
        tracee_read_string(task->tid, target_at, target, sizeof target) != 0)
        return false;
    bool has_finding = tracee_read_string(task->tid, finding_at, finding, sizeof finding) == 0;
    const struct refusal refusal = {
        .call = ASC_NO_CALL,
        .violation = (enum asc_verdict)violation,
        .details = {.target = target, .finding = has_finding ? finding : NULL},
    };
    bool is_audited = image_header(task->image)->flags & ASC_FLAG_AUDIT;
    if (is_first_occurrence(task->image, &refusal))
        explain(task, task->image, &refusal, is_audited ? ASC_AUDITED : ASC_FAILED);
    return true;
}

static int64_t answer_to(const struct task *task, uint64_t request, const uint64_t *arguments) {
    switch (request) {
    case ASC_ASKS_IF_WATCHED:
        return ASC_LOADING + is_watched(task);
    case ASC_ASKS_IF_BOUNDING:
        return ASC_LOADING;
    case ASC_ASKS_FOR_TABLE:
    case ASC_ASKS_FOR_ANY_TABLE:
        return !task->image->admitted && hand_over_table(task, arguments[0], arguments[1],
                                                         request == ASC_ASKS_FOR_TABLE)
                   ? ASC_LOADING
                   : -ENOENT;
    case ASC_REPORTS_LOAD:
        return report(task, arguments[0], arguments[1], arguments[2]) ? ASC_LOADING : -EINVAL;
    default:
        return -EINVAL;
    }
}

static bool answer_request(struct task *task, const struct asc_call *call) {
    bool is_ours = is_runtime_request(call, ASC_LOADING);
    if (is_ours)
        tracee_answer(task->tid, answer_to(task, call->arguments[1], call->arguments + 2));
    return is_ours;
}

/* A runtime that is being watched reads no file, and so hasn't judged the libraries it has. */
static bool admit(const struct admission_context *context, struct failure *failure) {
    const struct task *task = context->ancestor ? task_find(context->tid) : NULL;
    if (!task || !is_watched(task) || !checks_loads(context->image))
        return true;
    const struct asc_layout *layout = &context->image->layout;
    for (size_t i = 0; i < layout->placement_count; i++)
        if (asc_is_unknown_library(&layout->placements[i]))
            return fail(failure, "%s" ASC_NOT_PART_OF_POLICY, layout->placements[i].mapping.path);
    return true;
}

const struct feature loads_feature = {
    .admit = admit,
    .answer_request = answer_request,
};
