/* A traced thread's descriptors, as /proc shows them. Failures set errno: ENOENT if it's closed. */
#pragma once

#include "files.h"

bool descriptor_file_status(int tid, int fd, struct file_status *file_status);
/* S_IRUSR and S_IWUSR, as it is open. */
bool descriptor_access(int tid, int fd, mode_t *access);
bool descriptor_state(int tid, int fd, uint64_t *position, unsigned *flags);
/* Those that are open, in order. The caller frees them. NULL if they can't be listed. */
int *descriptors_of(int tid, size_t *count);
