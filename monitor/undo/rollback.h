/* Undoes a log's changes, newest first, and takes a flagged file out of its place. */
#pragma once

#include "journal.h"

/* A file that the program wrote. Its entry's `before` is how it was closed. */
struct suspect {
    const struct entry *entry;
    int snapshot;
};

/*
 * `suspect` may be NULL. What a full disk keeps from being undone stays in the log. `account` gets
 * what was done, and is empty if that is nothing.
 */
void roll_back(struct journal *journal, const struct suspect *suspect, struct failure *account);
