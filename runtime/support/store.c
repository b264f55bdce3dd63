/* The verifier runs with the program's privileges, so all of the way to it must be trusted. */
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
               "open the folders above it to this user, or install with another ASC_HOME");
    if (result < 0)
        refuse(path, " is missing, so there is no verifier", result,
               "restore the store, or run asc-install on the original program again");

    /* In a sticky folder such as /tmp, others can't replace what isn't theirs. */
    uint32_t mode = may_be_shared && status.st_mode & S_ISVTX ? 0 : status.st_mode;
    if (!asc_is_trusted(status.st_uid, mode, owners->user, owners->root))
        refuse(
            path, " could be altered by another user, so the store is not trusted", 0,
            "it must be no symlink, belong to root or to you, and be writable by its owner only");
    /* Here anyone may have made the next part, and all unmapped users look like root. */
    if (status.st_mode & 0022)
        owners->root = 0;
}

void find_verifier(char path[VERIFIER_PATH_SIZE]) {
    if (preamble.store[0] != '/' || preamble.store[ASC_STORE_PATH_SIZE - 1] != '\0')
        refuse("", "this file is damaged: it names no store", 0,
               "run asc-install on the original program again");
    struct asc_text text = {path, VERIFIER_PATH_SIZE, 0};
    asc_put(&text, preamble.store);
    size_t store_end = text.length;
    asc_put(&text, "/" ASC_VERIFIER_NAME);
    path[text.length] = '\0';

    struct stat top = {0};
    SYSCALL(stat, "/proc", &top);
    struct owners owners = {(uint32_t)SYSCALL(geteuid), top.st_uid};
    for (size_t end = 1; end <= store_end; end++) {
        if (path[end] != '/')
            continue;
        path[end] = '\0';
        require_trusted(path, &owners, end < store_end);
        path[end] = '/';
    }
    require_trusted(path, &owners, false);
}
