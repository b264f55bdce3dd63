/* Finds or creates the undo area. */
#include "undo_area.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/files.h"
#include "verify/log.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* Creates and opens a directory, and fails with EPERM unless it is ours and closed to others. */
static int open_private(int parent, const char *name) {
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    struct stat status;
    int directory = openat(parent, name, DIRECTORY_FLAGS | O_NOFOLLOW);
    if (directory < 0 ||
        (fstat(directory, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077)))
        return directory;
    close(directory);
    errno = EPERM;
    return -1;
}

static bool open_subdirectories(struct undo_area *area, int directory) {
    area->logs = area->quarantine = -1;
    if (directory >= 0 && name_of_descriptor(directory, area->path) &&
        (area->logs = open_private(directory, "undo")) >= 0 &&
        (area->quarantine = open_private(directory, "quarantine")) >= 0)
        return true;
    close_descriptor(&area->logs);
    return false;
}

bool undo_area_open(struct undo_area *area, const struct store *store, struct failure *failure) {
    char path[ASC_LOG_PATH_SIZE], *rest = path;
    SCOPED_FD root = open("/", O_PATH | O_CLOEXEC);
    SCOPED_FD beside_log = log_path(store, path) ? make_directories(root, &rest, 0755) : -1;
    if (open_subdirectories(area, beside_log))
        return true;
    /* A full disk is no reason to look elsewhere, since the next start would not find the logs. */
    if (errno != ENOSPC && errno != EDQUOT) {
        snprintf(path, sizeof path, "/var/tmp/asc-%u", geteuid());
        SCOPED_FD shared = open_private(AT_FDCWD, path);
        if (open_subdirectories(area, shared))
            return true;
    }
    return fail(failure, "there is no place for an undo log and a quarantine: %m; set "
                         "XDG_STATE_HOME to a directory that this user can write, with room in it");
}
