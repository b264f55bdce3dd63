#include "home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/files.h"
#include "verify/log.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int open_private(int parent, const char *name) {
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    struct stat status;
    int folder = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
    if (folder < 0 ||
        (fstat(folder, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077)))
        return folder;
    close(folder);
    errno = EPERM;
    return -1;
}

static bool settle_in(struct home *home, int folder) {
    home->logs = home->quarantine = -1;
    if (folder >= 0 && name_of_descriptor(folder, home->path) &&
        (home->logs = open_private(folder, "undo")) >= 0 &&
        (home->quarantine = open_private(folder, "quarantine")) >= 0)
        return true;
    close_descriptor(&home->logs);
    return false;
}

bool home_open(struct home *home, const struct store *store, struct failure *failure) {
    char path[ASC_LOG_PATH_SIZE], *rest = path;
    SCOPED_FD root = open("/", O_PATH | O_CLOEXEC);
    SCOPED_FD beside_log = log_path(store, path) ? make_folders(root, &rest, 0755) : -1;
    if (settle_in(home, beside_log))
        return true;
    /* A full disk is no reason to look elsewhere: the next start would not find what we leave. */
    if (errno != ENOSPC && errno != EDQUOT) {
        snprintf(path, sizeof path, "/var/tmp/asc-%u", geteuid());
        SCOPED_FD shared = open_private(AT_FDCWD, path);
        if (settle_in(home, shared))
            return true;
    }
    return fail(failure, "there is no place for an undo log and a quarantine: %m; set "
                         "XDG_STATE_HOME to a folder that this user can write, with room in it");
}
