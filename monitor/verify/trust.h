/* A file is trusted if only root or the store's owner can alter it or any part of its path. */
#pragma once

#include "store.h"

enum trust { TRUSTED, UNTRUSTED, MISSING };

struct resolved_path {
    /* This has no symlinks. It ends at the first part that is untrusted or missing. */
    char path[PATH_MAX];
    struct stat status;
};

/* Follows an absolute path from the directory `root`, and judges each directory and symlink. */
enum trust trust_resolve(const struct store *store, int root, const char *path,
                         struct resolved_path *resolved);
