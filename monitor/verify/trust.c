/* Walks a path one name at a time, and checks who could alter each part. */
#include "trust.h"

#include <fcntl.h>
#include <stdio.h>

#define MAX_SYMLINKS 40 /* The kernel has the same limit. */

struct owners {
    const struct store *store;
    bool is_zero_root;
    bool is_below_shared_directory;
};

/*
 * A user namespace can give anyone the id 0, so that id counts as root only where it owns the
 * root directory, as in a container. The host's root is whoever owns /proc. If it is unmapped, all
 * other unmapped users look the same, and any of them may have made a file below /tmp.
 */
static bool is_trusted_owner(const struct owners *owners, uint32_t owner) {
    if (owner == owners->store->root)
        return owner == 0 || !owners->is_below_shared_directory;
    return owner == owners->store->owner || (owner == 0 && owners->is_zero_root);
}

static bool is_writable_by_others(const struct stat *status) {
    return status->st_mode & (S_IWGRP | S_IWOTH) && !S_ISLNK(status->st_mode);
}

static bool accept_part(struct owners *owners, const struct stat *status) {
    if (!is_trusted_owner(owners, status->st_uid))
        return false;
    if (!is_writable_by_others(status))
        return true;
    /* In a sticky directory, others can't replace what isn't theirs. */
    owners->is_below_shared_directory = true;
    return S_ISDIR(status->st_mode) && status->st_mode & S_ISVTX;
}

static void remove_last_part(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

static bool append_part(char path[PATH_MAX], const char *part) {
    size_t length = strlen(path);
    return (size_t)snprintf(path + length, PATH_MAX - length, "/%s", part) < PATH_MAX - length;
}

/* The root directory itself is not judged: whoever can alter it can replace the store too. */
enum trust trust_resolve(const struct store *store, int root, const char *path,
                         struct resolved_path *resolved) {
    char *walked = strcpy(resolved->path, "");
    char pending[PATH_MAX] = "";
    if (fstat(root, &resolved->status) < 0 || !append_part(pending, path))
        return MISSING;
    struct owners owners = {.store = store, .is_zero_root = resolved->status.st_uid == 0};

    unsigned symlinks = 0;
    for (char *rest = pending, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            remove_last_part(walked);
        if (!*part || strcmp(part, ".") == 0 || strcmp(part, "..") == 0)
            continue;
        if (!append_part(walked, part) ||
            fstatat(root, walked + 1, &resolved->status, AT_SYMLINK_NOFOLLOW) < 0)
            return MISSING;
        if (!accept_part(&owners, &resolved->status))
            return UNTRUSTED;
        if (!S_ISLNK(resolved->status.st_mode))
            continue;

        char target[PATH_MAX];
        if (++symlinks > MAX_SYMLINKS || read_link(root, walked + 1, target) != 0 ||
            (rest && !append_part(target, rest)))
            return MISSING;
        rest = strcpy(pending, target);
        if (target[0] == '/')
            walked[0] = '\0';
        else
            remove_last_part(walked);
    }
    return TRUSTED;
}
