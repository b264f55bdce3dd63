/* Copies files into a directory of the quarantine, under their whole paths. */
#include "quarantine.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "base/files.h"

#define DESCRIPTORS_FOR_A_WALK 8

static bool make_directory(struct quarantine *quarantine) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-XXXXXX",
             proc_fd_path(PROC_SELF, quarantine->area->quarantine).path, quarantine->kind);
    if (!mkdtemp(path))
        return false;
    snprintf(quarantine->name, sizeof quarantine->name, "%s", last_name(path));
    return true;
}

static bool fill(int copy, int source) {
    struct file_status original;
    return file_status_at(source, "", &original) && copy_file(copy, source, original.size) &&
           fsync(copy) == 0;
}

static int add_version(const struct quarantine *quarantine, unsigned version, const char *path,
                       int source) {
    char whole[2 * PATH_MAX], *name = whole;
    if (version == 1)
        snprintf(whole, sizeof whole, "%s%s", quarantine->name, path);
    else
        snprintf(whole, sizeof whole, "%s/version-%u%s", quarantine->name, version, path);
    SCOPED_FD parent = make_directories(quarantine->area->quarantine, &name, 0700);
    int copy = parent < 0 ? -1 : openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0 || source < 0 || fill(copy, source))
        return copy;
    int cause = errno;
    close(copy);
    unlinkat(parent, name, 0);
    errno = cause;
    return -1;
}

static bool is_name_taken(int copy) {
    return copy < 0 && (errno == EEXIST || errno == ENOTDIR);
}

int quarantine_add(struct quarantine *quarantine, const char *path, int source) {
    if (!quarantine->name[0] && !make_directory(quarantine))
        return -1;
    int copy = add_version(quarantine, 1, path, source);
    if (is_name_taken(copy) && quarantine->versions)
        copy = add_version(quarantine, 1 + quarantine->versions, path, source);
    while (is_name_taken(copy))
        copy = add_version(quarantine, 1 + ++quarantine->versions, path, source);
    return copy;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

void quarantine_discard(struct quarantine *quarantine) {
    if (!quarantine->name[0])
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", proc_fd_path(PROC_SELF, quarantine->area->quarantine).path,
             quarantine->name);
    nftw(path, remove_one, DESCRIPTORS_FOR_A_WALK, FTW_DEPTH | FTW_PHYS);
    quarantine->name[0] = '\0';
}
