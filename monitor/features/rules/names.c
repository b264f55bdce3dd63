#include "names.h"

static struct errand *users;
static const struct errand *next_mover;

bool names_are_still(const struct task *task) {
    /* One that holds its siblings may be holding that mover. */
    if (next_mover && task->group->holder != task)
        return false;
    for (const struct errand *user = users; user; user = user->next_on_names)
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

bool names_may_move(const struct errand *errand, const struct request *request) {
    for (const struct errand *user = users; user; user = user->next_on_names)
        if (!user->socket_path) {
            next_mover = errand;
            return false;
        }
    /* A socket's call may wait for ever, so it only holds up what lies on its own path. */
    for (const struct errand *user = users; user; user = user->next_on_names)
        if (is_on_the_way(request, user->socket_path))
            return false;
    return true;
}

void names_take(struct errand *errand, const struct request *request, bool needs_still_names) {
    if (!(errand->needs_still_names = needs_still_names))
        return;
    errand->moves_names = request->operation->family & ASC_MOVERS;
    if (request->operation->family == ASC_FAMILY_CONNECT)
        errand->socket_path = copy_string(request->subjects[0].destination.name);
    errand->next_on_names = users;
    users = errand;
}

void names_release(struct errand *errand) {
    if (next_mover == errand)
        next_mover = NULL;
    if (!errand->needs_still_names)
        return;
    struct errand **link = &users;
    while (*link != errand)
        link = &(*link)->next_on_names;
    *link = errand->next_on_names;
    free(errand->socket_path);
    errand->socket_path = NULL;
    errand->needs_still_names = errand->moves_names = false;
}
