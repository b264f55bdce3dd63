/* Guesses a path's name from its spelling, and remembers where that would be wrong. */
#include "guess.h"

/* These are hashes of the names of symlinks. A wrong or lost entry only costs time. */
static uint32_t links[4096];

/* This is FNV-1a. */
static uint32_t hash_of(const char *name) {
    uint32_t hash = 2166136261u;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 16777619u;
    return hash;
}

void guess_note_link(const char *name) {
    uint32_t hash = hash_of(name);
    links[hash % ASC_COUNT(links)] = hash;
}

static bool was_link(const char *name) {
    uint32_t hash = hash_of(name);
    return links[hash % ASC_COUNT(links)] == hash;
}

bool guess_destination(struct destination *destination, const char *path) {
    if (path[0] != '/' || strlen(path) + ROOM_TO_APPEND > PATH_MAX)
        return false;
    destination_clear(destination);
    for (char *end = destination->name; *path;) {
        path += strspn(path, "/");
        size_t length = strcspn(path, "/");
        /* Dots and a final slash need a directory, and the name wouldn't tell the kernel that. */
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        *end++ = '/';
        end = mempcpy(end, path, length);
        *end = '\0';
        if (was_link(destination->name))
            return false;
        path += length;
    }
    destination->is_guess = true;
    return true;
}
