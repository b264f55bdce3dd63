/* A file is trusted if only root or the store's owner can alter it, or anything on the way to it.
 */
#pragma once

#include "store.h"

enum trust { TRUSTED, UNTRUSTED, MISSING };

struct resolved_path {
    char path[PATH_MAX]; /* without symlinks; it ends at the part that is untrusted or missing */
    struct stat status;
};

/* Follows an absolute path from the directory `root`, and judges each directory and symlink. */
enum trust trust_resolve(const struct store *store, int root, const char *path,
                         struct resolved_path *resolved);
