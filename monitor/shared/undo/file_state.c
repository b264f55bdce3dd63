/* Finds the files and directories of a log's entries again, by descriptor or by name. */
#include "file_state.h"

#include <fcntl.h>

/*
 * Returns a duplicate of `held`. If that is -1, it returns `found`, provided that `found` is still
 * the same file. Otherwise it closes `found`.
 */
static int held_or_found(int held, int found, struct asc_file_identity identity) {
    struct file_status now;
    if (held < 0 && file_status_at(found, "", &now) && is_same_file(now.identity, identity))
        return found;
    close_descriptor(&found);
    return fcntl(held, F_DUPFD_CLOEXEC, 0);
}

static struct file_state *find_or_add(struct list *file_states, struct asc_file_identity identity) {
    FOR_EACH_IN_LIST (struct file_state, state, file_states, node)
        if (is_same_file(state->recorded, identity))
            return state;
    struct file_state *state = allocate(sizeof *state);
    *state = (struct file_state){.recorded = identity, .fd = -1, .copy = -1};
    list_prepend(file_states, &state->node);
    return state;
}

struct file_state *file_state_of(struct list *file_states, const struct entry *entry,
                                 const char *path) {
    const struct change *change = &entry->change;
    struct asc_file_identity identity =
        change->kind == CREATED ? change->after.identity : change->before.identity;
    struct file_state *state = find_or_add(file_states, identity);
    if (state->fd < 0) {
        int found = entry->file < 0 ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        state->fd = held_or_found(entry->file, found, identity);
        file_status_at(state->fd, "", &state->content);
        state->seen = state->content;
    }
    return state;
}

void file_states_free(struct list *file_states) {
    FOR_EACH_IN_LIST_SAFE (struct file_state, state, file_states, node) {
        list_remove(file_states, &state->node);
        close_descriptor(&state->fd);
        close_descriptor(&state->copy);
        free(state);
    }
}

bool file_state_is_at(const struct file_state *state, int directory, const char *path) {
    struct file_status held, named;
    return file_status_at(state->fd, "", &held) &&
           file_status_at(directory, last_name(path), &named) &&
           is_same_file(held.identity, named.identity);
}

int file_state_open_to_write(const struct file_state *state, const struct entry *entry) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting ? reopen(state->fd, O_WRONLY) : -1;
}

int directory_of(const struct entry *entry, size_t index) {
    int held = entry->directories[index];
    return held_or_found(held, held < 0 ? open_parent_directory(AT_FDCWD, entry->names[index]) : -1,
                         entry->change.directories[index]);
}

bool remove_name(const struct entry *entry, int directory, mode_t mode) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting &&
           unlinkat(directory, last_name(entry->names[0]), S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0;
}
