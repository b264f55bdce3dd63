/* Files that the tracer holds by descriptor, as a rule with O_PATH. */
#pragma once

#include <limits.h>

#include "common.h"

/* How a file was at one moment. Part of the undo log's format. */
struct file_status {
    struct asc_file_identity identity;
    uint64_t size;
    int64_t modified, changed; /* in nanoseconds */
    uint32_t mode, user, group, links;
};

struct file_status file_status_of(const struct stat *status);
/* An empty name means `folder` itself. Follows no symlink. */
bool file_status_at(int folder, const char *name, struct file_status *file_status);

static inline bool is_same_file(struct asc_file_identity a, struct asc_file_identity b) {
    return a.device == b.device && a.inode == b.inode;
}

static inline bool have_same_content(const struct file_status *a, const struct file_status *b) {
    return a->size == b->size && a->modified == b->modified;
}

/* `kinds` are the magic numbers of file systems. */
bool is_on_one_of(int file, const long *kinds, size_t count);

bool name_of_descriptor(int fd, char name[PATH_MAX]);
int reopen(int fd, int flags);
/* Both take an absolute path. */
const char *last_name(const char *path);
int open_parent_directory(int root, const char *path);
/*
 * Makes each folder on the way, and returns the last. Cuts `path` up, and leaves its last name
 * there.
 */
int make_directories(int start, char **path, mode_t mode);

bool write_exactly(int file, const void *bytes, size_t size, uint64_t position);
/* False too if either file ends before `end`. */
bool have_same_bytes(int a, int b, uint64_t start, uint64_t end);
/* Stops early at the source's end. */
bool copy_bytes(int to, uint64_t to_offset, int from, uint64_t from_offset, uint64_t size);
/* Into an empty file. It keeps holes, and moves the source's position. */
bool copy_file(int to, int from, uint64_t size);
/* That we may write. */
uint64_t largest_file_size(void);
