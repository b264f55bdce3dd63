#include "objects.h"

#include <fcntl.h>

/* Takes `found`, which counts only if nothing is held and it is still the same. */
static int held_or_found(int held, int found, struct asc_file_identity identity) {
    struct sighting now;
    if (held < 0 && sight(found, "", &now) && is_same_file(now.identity, identity))
        return found;
    close_descriptor(&found);
    return fcntl(held, F_DUPFD_CLOEXEC, 0);
}

struct object *object_of(struct object **objects, const struct entry *entry, const char *path) {
    const struct change *change = &entry->change;
    struct asc_file_identity identity =
        change->kind == CREATED ? change->after.identity : change->before.identity;
    struct object *object = *objects;
    while (object && !is_same_file(object->recorded, identity))
        object = object->next;
    if (!object) {
        object = allocate(sizeof *object);
        *object = (struct object){identity, .fd = -1, .copy = -1, .next = *objects};
        *objects = object;
    }
    if (object->fd < 0) {
        int found = entry->file < 0 ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        object->fd = held_or_found(entry->file, found, identity);
        sight(object->fd, "", &object->content);
        object->seen = object->content;
    }
    return object;
}

void objects_free(struct object **objects) {
    for (struct object *object; (object = *objects); free(object)) {
        *objects = object->next;
        close_descriptor(&object->fd);
        close_descriptor(&object->copy);
    }
}

bool object_is_at(const struct object *object, int folder, const char *path) {
    struct sighting held, named;
    return sight(object->fd, "", &held) && sight(folder, last_name(path), &named) &&
           is_same_file(held.identity, named.identity);
}

int object_open_to_write(const struct object *object, const struct entry *entry) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting ? reopen(object->fd, O_WRONLY) : -1;
}

int folder_of(const struct entry *entry, size_t index) {
    int held = entry->folders[index];
    return held_or_found(held, held < 0 ? open_folder_of(AT_FDCWD, entry->names[index]) : -1,
                         entry->change.folders[index]);
}

bool remove_name(const struct entry *entry, int folder, mode_t mode) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting &&
           unlinkat(folder, last_name(entry->names[0]), S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0;
}
