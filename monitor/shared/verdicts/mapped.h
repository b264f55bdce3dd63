/*
 * Files that a process has closed but can still write through a shared mapping. Each is scanned
 * again when its mapping has gone, as if that were its close.
 */
#pragma once

#include "base/files.h"

struct mapped_file {
    int file;            /* held with O_PATH */
    uint64_t start, end; /* of one of its mappings */
};

struct mapped_files {
    struct mapped_file *items;
    size_t count;
};

/* Whether the thread has a shared and writable mapping of `mapped->file`. Fills in its range. */
bool is_mapped_for_writing(int tid, struct mapped_file *mapped);
/* munmap doesn't stop for the tracer, so this is asked at each call that does. It is quick. */
bool is_still_mapped(int tid, struct mapped_file *mapped);

/* Duplicates the descriptor, unless the list has that file. False if that fails. */
bool mapped_files_add(struct mapped_files *list, struct mapped_file mapped);
/* The last file takes its place. */
void mapped_files_remove(struct mapped_files *list, size_t index);
void mapped_files_free(struct mapped_files *list);
