/* The folder with this user's undo logs and quarantine, which nobody else can read. */
#pragma once

#include <limits.h>

#include "verify/store.h"

struct home {
    char path[PATH_MAX];
    int logs, quarantine;
};

/* The store, or else the user's state folder, or else one in /var/tmp. */
bool home_open(struct home *home, const struct store *store, struct failure *failure);
