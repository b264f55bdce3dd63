/*
 * Compares where an exec's path leads with where the listed names lead. Another thread could change
 * the path afterwards, but whatever it executes is still held to the children's bound.
 */
#include "exec_list.h"

#include <errno.h>
#include <fcntl.h>

#include "admission/children.h"
#include "shared/paths/request.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"
#include "tracer/tracee.h"

static bool is_listed(const struct operand *file, const char *names) {
    static struct destination listed;
    struct lookup_context lookup = file->lookup;
    lookup.last = FOLLOW_LAST;
    for (const char *name = names; *name; name = asc_next_string(name))
        if (walk_path(&listed, &lookup, name) == 0 && listed.naming == file->destination.naming &&
            strcmp(listed.name, file->destination.name) == 0)
            return true;
    return false;
}

/* Returns false if the call has been answered. */
static bool check_exec(struct task *task, const struct binding *binding,
                       const struct asc_call *call) {
    static struct request request;
    SCOPED_FD process = process_open(task->tid);
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const int error = root < 0 ? EPERM : request_read(&request, task->tid, root, call);
    const struct operand *file = &request.operands[0];
    const struct asc_table *table = binding_table(binding);
    struct refusal refusal = {.call = *call,
                              .violation = ASC_VIOLATES_UNREADABLE,
                              .details.source = table->strings + asc_children_of(table)->source};
    if (error == EPERM)
        return !refuse(task, binding->image, &refusal);
    /* A search along the PATH tries many files that don't exist, and that is no refusal. */
    if (error || !file->destination.type) {
        tracee_answer(task->tid, -(error ? error : ENOENT));
        return false;
    }
    refusal.violation = ASC_VIOLATES_UNLISTED;
    refusal.details.target = file->name;
    return is_listed(file, asc_child_names(table)) || !refuse(task, binding->image, &refusal);
}

static enum next_step run_call(struct call_stop *stop) {
    if (asc_operation_of(stop->call.number)->family != ASC_FAMILY_EXEC)
        return call_stop_pass_on(stop);
    FOR_EACH_BINDING (binding, stop->task->group)
        if (asc_child_names(binding_table(binding)) &&
            !check_exec(stop->task, binding, &stop->call))
            return GO_ON;
    return call_stop_pass_on(stop);
}

static bool is_used_by(const struct asc_header *header) {
    return header->children;
}

/* These resolve paths. */
static const uint32_t calls[] = {ASC_NR_statx, ASC_NR_fstatfs, END_OF_CALLS};

const struct feature exec_list_feature = {
    .calls = calls,
    .is_used_by = is_used_by,
    .run_call = run_call,
};
