/* What a rollback says about itself: a sentence for the explanation, and a list of the changes. */
#pragma once

#include "journal.h"

#define CHANGE_LIST_NAME "/changes.jsonl"

/* Adds a clause to the sentence. */
__attribute__((format(printf, 2, 3))) void tell(struct failure *account, const char *format, ...);

/* Writes the change's line at `position`, and ends the list there. Returns that end, or -1. */
off_t list_change(int list, off_t position, const struct entry *entry, const char *outcome);
