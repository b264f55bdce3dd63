/* Works on files that the tracer holds by descriptor, usually with O_PATH. */
#pragma once

#include <limits.h>

#include "common.h"

/* A file's metadata at one moment. This layout is part of the undo log's format. */
struct file_status {
    struct asc_file_identity identity;
    uint64_t size;
    int64_t modified, changed; /* These are in nanoseconds. */
    uint32_t mode, user, group, links;
};

struct file_status file_status_of(const struct stat *status);
/* Works like fstatat, and follows no symlink. An empty name means `dirfd` itself. */
bool file_status_at(int dirfd, const char *name, struct file_status *file_status);

static inline bool is_same_file(struct asc_file_identity a, struct asc_file_identity b) {
    return a.device == b.device && a.inode == b.inode;
}

static inline bool have_same_content(const struct file_status *a, const struct file_status *b) {
    return a->size == b->size && a->modified == b->modified;
}

/* Is the file on one of these file systems? `kinds` are their magic numbers. */
bool is_on_one_of(int file, const long *kinds, size_t count);

bool name_of_descriptor(int fd, char name[PATH_MAX]);
int reopen(int fd, int flags);
/* Both take an absolute path. */
const char *last_name(const char *path);
int open_parent_directory(int root, const char *path);
/*
 * Makes each directory in the path, and returns a descriptor of the last. It cuts `*path` up, and
 * leaves it pointing to the last name.
 */
int make_directories(int start, char **path, mode_t mode);

bool write_exactly(int file, const void *bytes, size_t size, uint64_t position);
/* Returns false too if either file ends before `end`. */
bool have_same_bytes(int a, int b, uint64_t start, uint64_t end);
/* Stops early at the source's end. */
bool copy_bytes(int to, uint64_t to_offset, int from, uint64_t from_offset, uint64_t size);
/* Copies into an empty file. It keeps holes, and moves the source's position. */
bool copy_file(int to, int from, uint64_t size);
/* Returns this process's RLIMIT_FSIZE, as it was at the first call. */
uint64_t largest_file_size(void);
