#include "names.h"

static struct pending_call *users;
static const struct pending_call *next_mover;

bool names_are_still(const struct task *task) {
    /* One that holds its siblings may be holding that mover. */
    if (next_mover && task->group->holder != task)
        return false;
    for (const struct pending_call *user = users; user; user = user->next_on_names)
        if (user->moves_names)
            return false;
    return true;
}

static bool is_on_the_way(const struct request *request, const char *path) {
    for (size_t i = 0; i < request->count; i++)
        if (path_below(request->subjects[i].destination.name, path))
            return true;
    return false;
}

bool names_may_move(const struct pending_call *pending_call, const struct request *request) {
    for (const struct pending_call *user = users; user; user = user->next_on_names)
        if (!user->socket_path) {
            next_mover = pending_call;
            return false;
        }
    /* A socket's call may wait for ever, so it only holds up what lies on its own path. */
    for (const struct pending_call *user = users; user; user = user->next_on_names)
        if (is_on_the_way(request, user->socket_path))
            return false;
    return true;
}

void names_take(struct pending_call *pending_call, const struct request *request,
                bool needs_still_names) {
    if (!(pending_call->needs_still_names = needs_still_names))
        return;
    pending_call->moves_names = request->operation->family & ASC_MOVERS;
    if (request->operation->family == ASC_FAMILY_CONNECT)
        pending_call->socket_path = copy_string(request->subjects[0].destination.name);
    pending_call->next_on_names = users;
    users = pending_call;
}

void names_release(struct pending_call *pending_call) {
    if (next_mover == pending_call)
        next_mover = NULL;
    if (!pending_call->needs_still_names)
        return;
    struct pending_call **link = &users;
    while (*link != pending_call)
        link = &(*link)->next_on_names;
    *link = pending_call->next_on_names;
    free(pending_call->socket_path);
    pending_call->socket_path = NULL;
    pending_call->needs_still_names = pending_call->moves_names = false;
}
