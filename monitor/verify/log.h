/* Writes events to the store's log, or to the user's own log if the store is not writable. */
#pragma once

#include "core/text.h"
#include "store.h"

bool log_path(const struct store *store, char path[ASC_LOG_PATH_SIZE]);
/* Fills in the context's `log` and `missing_directories`, and rotates a log that is full. */
void log_prepare(const struct store *store, struct asc_context *context);
void log_append(const struct store *store, const struct asc_text *event, bool rotates);
