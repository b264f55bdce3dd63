/* Keeps the list of running calls that hold the name lock. */
#include "name_lock.h"

static struct list holders;
/* This rename or link waits for the lock, and later calls queue behind it. */
static const struct pending_call *next_mover;

bool name_lock_may_resolve(const struct task *task) {
    /* A task that has stopped its siblings doesn't queue, since the mover may be one of them. */
    if (next_mover && task->group->holder != task)
        return false;
    FOR_EACH_IN_LIST (const struct pending_call, holder, &holders, name_lock_node)
        if (holder->moves_names)
            return false;
    return true;
}

static bool is_on_the_way(const struct request *request, const char *path) {
    for (size_t i = 0; i < request->count; i++)
        if (path_below(request->operands[i].destination.name, path))
            return true;
    return false;
}

bool name_lock_may_move(const struct pending_call *pending_call, const struct request *request) {
    FOR_EACH_IN_LIST (const struct pending_call, holder, &holders, name_lock_node)
        if (!holder->socket_path) {
            next_mover = pending_call;
            return false;
        }
    /* A socket's call may block for ever, so it only delays changes to names on its own path. */
    FOR_EACH_IN_LIST (const struct pending_call, holder, &holders, name_lock_node)
        if (is_on_the_way(request, holder->socket_path))
            return false;
    return true;
}

void name_lock_acquire(struct pending_call *pending_call, const struct request *request,
                       bool needs_name_lock) {
    pending_call->needs_name_lock = needs_name_lock;
    if (!needs_name_lock)
        return;
    pending_call->moves_names = request->operation->family & ASC_MOVERS;
    if (request->operation->family == ASC_FAMILY_CONNECT)
        pending_call->socket_path = copy_string(request->operands[0].destination.name);
    list_prepend(&holders, &pending_call->name_lock_node);
}

void name_lock_release(struct pending_call *pending_call) {
    if (next_mover == pending_call)
        next_mover = NULL;
    if (!pending_call->needs_name_lock)
        return;
    list_remove(&holders, &pending_call->name_lock_node);
    free(pending_call->socket_path);
    pending_call->socket_path = NULL;
    pending_call->needs_name_lock = pending_call->moves_names = false;
}

void name_lock_release_each(bool (*is_over)(const struct pending_call *)) {
    FOR_EACH_IN_LIST_SAFE (struct pending_call, holder, &holders, name_lock_node)
        if (is_over(holder))
            name_lock_release(holder);
}
