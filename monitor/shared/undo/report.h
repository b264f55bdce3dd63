/* A rollback reports in two forms: a sentence for the explanation, and a list of the changes. */
#pragma once

#include "undo_log.h"

#define CHANGE_LIST_NAME "/changes.jsonl"

/* Adds a clause to the summary's sentence. */
__attribute__((format(printf, 2, 3))) void summary_add(struct failure *summary, const char *format,
                                                       ...);

/* Writes the change's line at `position`, and ends the list there. Returns that end, or -1. */
off_t list_change(int list, off_t position, const struct entry *entry, const char *outcome);
