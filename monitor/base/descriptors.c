#include "descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct link link_in_task(int tid, int fd) {
    struct link link;
    snprintf(link.path, sizeof link.path, "/proc/%d/fd/%d", tid, fd);
    return link;
}

bool descriptor_sight(int tid, int fd, struct sighting *sighting) {
    struct stat status = {0};
    bool is_open = stat(link_in_task(tid, fd).path, &status) == 0;
    *sighting = sighting_of(&status);
    return is_open;
}

bool descriptor_access(int tid, int fd, mode_t *access) {
    struct stat status = {0};
    bool is_open = lstat(link_in_task(tid, fd).path, &status) == 0;
    *access = status.st_mode & (S_IRUSR | S_IWUSR);
    return is_open;
}

bool descriptor_state(int tid, int fd, uint64_t *position, unsigned *flags) {
    char path[48], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", tid, fd);
    SCOPED_FD file = open(path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && read(file, text, sizeof text - 1) > 0 &&
           sscanf(text, "pos: %" SCNu64 " flags: %o", position, flags) == 2;
}

int *descriptors_of(int tid, size_t *count) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    DIR *folder = opendir(path);
    *count = 0;
    if (!folder)
        return NULL;
    int *fds = allocate(sizeof *fds);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') {
            fds = resize(fds, *count + 1, sizeof *fds);
            fds[(*count)++] = atoi(entry->d_name);
        }
    closedir(folder);
    return fds;
}
