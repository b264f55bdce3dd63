/*
 * Inspects a traced thread's descriptors through /proc. A failure sets errno, which is ENOENT for a
 * closed descriptor.
 */
#pragma once

#include "files.h"

bool descriptor_file_status(int tid, int fd, struct file_status *file_status);
/* Gives S_IRUSR if the descriptor is open for reading, and S_IWUSR if it is open for writing. */
bool descriptor_access(int tid, int fd, mode_t *access);
bool descriptor_state(int tid, int fd, uint64_t *position, unsigned *flags);
/* Returns the open descriptors in order, or NULL on failure. The caller frees them. */
int *descriptors_of(int tid, size_t *count);
