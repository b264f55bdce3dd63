/* This is one directory in the quarantine, KIND-XXXXXX. It is made when the first copy is added. */
#pragma once

#include "undo_area.h"

struct quarantine {
    const struct undo_area *area;
    const char *kind;
    char name[32];     /* This is empty until the directory exists. */
    unsigned versions; /* This counts the `version-N` subdirectories. */
};

/*
 * Copies `source` to `path` below the directory, with mode 0600, or makes an empty file if `source`
 * is -1. If that path is taken, the copy goes below `version-2`, and so on. Returns the copy's
 * descriptor once it is on the disk. On failure it returns -1 and leaves no partial copy.
 */
int quarantine_add(struct quarantine *quarantine, const char *path, int source);
/* Removes the directory, for a caller that has put nothing of value there. */
void quarantine_discard(struct quarantine *quarantine);
