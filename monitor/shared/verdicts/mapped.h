/*
 * This module tracks files that a process has closed but can still write through a shared mapping.
 * Each is scanned again when its mapping has gone, as if that were its close.
 */
#pragma once

#include "base/array.h"
#include "base/files.h"

struct mapped_file {
    int file;            /* This is the tracer's O_PATH descriptor. */
    uint64_t start, end; /* This is the address range of one of the file's mappings. */
};

struct mapped_files {
    ARRAY_FIELDS(struct mapped_file);
};

/* Returns true, and fills in the range, if the thread has a writable shared mapping of the file. */
bool is_mapped_for_writing(int tid, struct mapped_file *mapped);
/* munmap doesn't stop for the tracer, so this is asked at each call that does. It is quick. */
bool is_still_mapped(int tid, struct mapped_file *mapped);

/*
 * Adds the file with a duplicate of its descriptor, unless it is listed. Returns false on failure.
 */
bool mapped_files_add(struct mapped_files *list, struct mapped_file mapped);
/* Closes and removes one file. The last file takes its place in the list. */
void mapped_files_remove(struct mapped_files *list, size_t index);
void mapped_files_free(struct mapped_files *list);
