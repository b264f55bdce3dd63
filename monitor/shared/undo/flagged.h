/* Takes what the program has written to a flagged file out of its place, and nothing else. */
#pragma once

#include "contribution.h"
#include "objects.h"
#include "writers.h"

/* A file that was flagged at a close. Its entry's `before` is how it was then. */
struct suspect {
    const struct entry *entry;
    int snapshot;
    struct contribution contribution;
};

/*
 * `object` is that file, with the later changes undone. `account` gets what was done. Returns
 * whether the contribution has left the file.
 */
bool quarantine_flagged(const struct home *home, const struct suspect *suspect,
                        const struct object *object, struct writers *writers,
                        struct failure *account);
