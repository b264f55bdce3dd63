#include "names.h"

static struct errand *users;

bool names_are_still(void) {
    for (const struct errand *user = users; user; user = user->next_on_names)
        if (user->moves_names)
            return false;
    return true;
}

static bool is_on_the_way(const struct request *request, const char *path) {
    for (size_t i = 0; i < request->count; i++)
        if (starts_with(path, request->subjects[i].destination.name))
            return true;
    return false;
}

bool names_are_in_use(const struct request *request) {
    /* A socket's call may wait for ever, so it only holds up what lies on its own path. */
    for (const struct errand *user = users; user; user = user->next_on_names)
        if (!user->socket_path || is_on_the_way(request, user->socket_path))
            return true;
    return false;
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
