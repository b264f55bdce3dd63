/*
 * Checks the store. The verifier runs with the program's privileges, so its whole path must be
 * trusted.
 */
#include "runtime.h"

#include <linux/stat.h>

#include "core/text.h"

struct owners {
    uint32_t user, root;
};

static void require_trusted(const char *path, struct owners *owners, bool may_be_shared) {
    struct stat status;
    long result = SYSCALL(lstat, path, &status);
    if (result == -EACCES)
        refuse(path, " is out of this user's reach, so the verifier can't be started", 0,
               "open the directories above it to this user, or install with another ASC_HOME");
    if (result < 0)
        refuse(path, " is missing, so there is no verifier", result,
               "restore the store, or run asc-install on the original program again");

    /* In a sticky directory such as /tmp, other users can't replace what isn't theirs. */
    uint32_t mode = may_be_shared && status.st_mode & S_ISVTX ? 0 : status.st_mode;
    if (!asc_is_trusted(status.st_uid, mode, owners->user, owners->root))
        refuse(
            path, " could be altered by another user, so the store is not trusted", 0,
            "it must be no symlink, belong to root or to you, and be writable by its owner only");
    /*
     * Anyone may have made the next component here. Unmapped users all look like /proc's owner, so
     * that owner no longer counts as root.
     */
    if (status.st_mode & 0022)
        owners->root = 0;
}

void find_verifier(char path[VERIFIER_PATH_SIZE]) {
    if (preamble.store[0] != '/' || preamble.store[ASC_STORE_PATH_SIZE - 1] != '\0')
        refuse("", "this file is damaged: it names no store", 0,
               "run asc-install on the original program again");
    struct asc_text text = {.bytes = path, .capacity = VERIFIER_PATH_SIZE};
    asc_put(&text, preamble.store);
    size_t store_end = text.length;
    asc_put(&text, "/" ASC_VERIFIER_NAME);
    path[text.length] = '\0';

    struct stat top = {0};
    SYSCALL(stat, "/proc", &top);
    struct owners owners = {.user = (uint32_t)SYSCALL(geteuid), .root = top.st_uid};
    for (size_t end = 1; end <= store_end; end++) {
        if (path[end] != '/')
            continue;
        path[end] = '\0';
        require_trusted(path, &owners, end < store_end);
        path[end] = '/';
    }
    require_trusted(path, &owners, false);
}
