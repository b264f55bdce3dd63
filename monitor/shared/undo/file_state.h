/* A rollback keeps one of these records for each file that it meets. */
#pragma once

#include "base/list.h"
#include "undo_log.h"

struct file_state {
    /* The log knows the file by this identity. A file that is created again has another. */
    struct asc_file_identity recorded;
    int fd; /* This is -1 if the file can't be found. */
    /* This is how the log would have seen the file, with the later changes undone. */
    struct file_status content;
    /* This is how the file really was when the rollback last looked at it or wrote it. */
    struct file_status seen;
    bool is_kept;     /* The quarantine has a copy of the file as it was found. */
    bool is_disputed; /* Someone else has changed the file, so it stays as it is. */
    /* A disputed file's changes are undone in this copy in the quarantine. It may be -1. */
    int copy;
    struct list_node node;
};

/*
 * Returns the record of the entry's file, and adds it to the list at its first use. `path` is where
 * the file should be now, and is needed only if the entry holds no descriptor.
 */
struct file_state *file_state_of(struct list *file_states, const struct entry *entry,
                                 const char *path);
void file_states_free(struct list *file_states);
/* Returns true if the last component of `path` names this file in that directory. */
bool file_state_is_at(const struct file_state *state, int directory, const char *path);
/* Opens the file with the credentials of the entry's thread. */
int file_state_open_to_write(const struct file_state *state, const struct entry *entry);

/* Returns a new descriptor of the directory of one of the entry's names, or -1 if that has gone. */
int directory_of(const struct entry *entry, size_t index);
/*
 * Removes the entry's first name from that directory, with the credentials of the entry's thread.
 */
bool remove_name(const struct entry *entry, int directory, mode_t mode);
