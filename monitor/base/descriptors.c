/* Reads /proc/TID/fd and /proc/TID/fdinfo. */
#include "descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "array.h"

bool descriptor_file_status(int tid, int fd, struct file_status *file_status) {
    struct stat status = {0};
    bool is_open = stat(proc_fd_path(tid, fd).path, &status) == 0;
    *file_status = file_status_of(&status);
    return is_open;
}

bool descriptor_access(int tid, int fd, mode_t *access) {
    struct stat status = {0};
    bool is_open = lstat(proc_fd_path(tid, fd).path, &status) == 0;
    *access = status.st_mode & (S_IRUSR | S_IWUSR);
    return is_open;
}

bool descriptor_state(int tid, int fd, uint64_t *position, unsigned *flags) {
    char text[128] = "";
    SCOPED_FD file = open(proc_path(tid, "fdinfo/%d", fd).path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && read(file, text, sizeof text - 1) > 0 &&
           sscanf(text, "pos: %" SCNu64 " flags: %o", position, flags) == 2;
}

int *descriptors_of(int tid, size_t *count) {
    DIR *directory = opendir(proc_path(tid, "fd").path);
    *count = 0;
    if (!directory)
        return NULL;
    ARRAY(int) fds = {0};
    /* An empty list must not be NULL. */
    ARRAY_RESERVE(&fds, 1);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            ARRAY_APPEND(&fds, atoi(entry->d_name));
    closedir(directory);
    *count = fds.count;
    return fds.items;
}
