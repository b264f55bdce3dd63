/* The folder with this user's undo logs and quarantine, which nobody else can read. */
#pragma once

#include <limits.h>

#include "store.h"

struct home {
    char path[PATH_MAX];
    int logs, quarantine;
};

/* The store, or else the user's state folder, or else one in /var/tmp. */
bool home_open(struct home *home, const struct store *store, struct failure *failure);

/*
 * Makes an empty file of mode 0600 for a copy of `original`, which keeps its whole path below a new
 * folder, `kind`-XXXXXX. Returns its descriptor, or -1.
 */
int home_make_copy(const struct home *home, const char *kind, const char *original,
                   char folder[PATH_MAX]);
