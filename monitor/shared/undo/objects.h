/* What a rollback knows about each file that it meets. */
#pragma once

#include "journal.h"

struct object {
    struct asc_file_identity recorded; /* as the log knows it; one that we make again has another */
    int fd;                            /* -1 if it can't be found */
    struct sighting content; /* how the log would have seen it, with the later changes undone */
    struct sighting seen;    /* how it really was when we last looked at it or wrote it */
    bool is_kept;            /* the quarantine has it as it was found */
    bool is_disputed;        /* someone else has changed it, so it stays as it is */
    int copy;                /* in the quarantine, where its changes are then undone; or -1 */
    struct object *next;
};

/* `path` is where it should be now, and is needed only if the entry holds no descriptor. */
struct object *object_of(struct object **objects, const struct entry *entry, const char *path);
void objects_free(struct object **objects);
bool object_is_at(const struct object *object, int folder, const char *path);
/* With the rights of the entry's thread. */
int object_open_to_write(const struct object *object, const struct entry *entry);

/* A new descriptor for the folder of one of the entry's names, or -1 if that has gone. */
int folder_of(const struct entry *entry, size_t index);
/* Removes the entry's first name from that folder, with the rights of the entry's thread. */
bool remove_name(const struct entry *entry, int folder, mode_t mode);
