/* A folder of copies in the quarantine, KIND-XXXXXX. It is made when the first file is added. */
#pragma once

#include "home.h"

struct quarantine {
    const struct home *home;
    const char *kind;
    char name[32];     /* empty until the folder exists */
    unsigned versions; /* the number of its `version-N` subfolders */
};

/*
 * Copies `source` to `path` below the folder, with mode 0600, or makes an empty file if `source` is
 * -1. If that path is taken, the copy goes below `version-2`, and so on. Returns the copy's
 * descriptor once it is on the disk. On failure it returns -1 and leaves no partial copy.
 */
int quarantine_add(struct quarantine *quarantine, const char *path, int source);
/* Removes the folder, for a caller that has put nothing of value there. */
void quarantine_discard(struct quarantine *quarantine);
