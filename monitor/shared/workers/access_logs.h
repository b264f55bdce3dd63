/* For protected variables, the workers check the full buffers of one tree's access logs. */
#pragma once

#include "core/access_log.h"

/*
 * Takes charge of the access logs in this file. From here on, the tree's processes notice if this
 * thread dies. Returns the futex by which they wake a worker, or NULL on failure.
 */
uint32_t *access_logs_adopt(int file);
/* Returns false if no buffer was full, or if no access logs have been adopted. */
bool access_logs_check_full_buffers(void);
/* Frees the access logs whose processes have ended. */
void access_logs_free_orphaned(void);
