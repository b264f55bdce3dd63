/*
 * The undo area holds this user's undo logs and quarantine, in directories that nobody else can
 * read.
 */
#pragma once

#include <limits.h>

#include "verify/store.h"

struct undo_area {
    char path[PATH_MAX];
    int logs, quarantine; /* These are descriptors of the subdirectories undo and quarantine. */
};

/*
 * Tries the directory of the event log, which is the store or the user's state directory, and then
 * one in /var/tmp.
 */
bool undo_area_open(struct undo_area *area, const struct store *store, struct failure *failure);
