/* Compares, copies and reopens files by their descriptors. */
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

/* Up to this size, looking for holes costs more than it saves. */
#define SMALL_FILE_SIZE (1 << 20)

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct file_status file_status_of(const struct stat *status) {
    return (struct file_status){
        .identity = {.device = status->st_dev, .inode = status->st_ino},
        .size = (uint64_t)status->st_size,
        .modified = nanoseconds(status->st_mtim),
        .changed = nanoseconds(status->st_ctim),
        .mode = status->st_mode,
        .user = status->st_uid,
        .group = status->st_gid,
        .links = (uint32_t)status->st_nlink,
    };
}

bool file_status_at(int dirfd, const char *name, struct file_status *file_status) {
    struct stat status = {0};
    bool exists = fstatat(dirfd, name, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
    *file_status = file_status_of(&status);
    return exists;
}

bool is_on_one_of(int file, const long *kinds, size_t count) {
    struct statfs status = {0};
    fstatfs(file, &status);
    for (size_t i = 0; i < count; i++)
        if (status.f_type == kinds[i])
            return true;
    return false;
}

bool name_of_descriptor(int fd, char name[PATH_MAX]) {
    return read_link(AT_FDCWD, proc_fd_path(PROC_SELF, fd).path, name) == 0;
}

/* With O_NONBLOCK, the open never waits for another process's lease. */
int reopen(int fd, int flags) {
    return open(proc_fd_path(PROC_SELF, fd).path, flags | O_NONBLOCK | O_CLOEXEC);
}

const char *last_name(const char *path) {
    return strrchr(path, '/') + 1;
}

int open_parent_directory(int root, const char *path) {
    char parent[PATH_MAX + 1];
    snprintf(parent, sizeof parent, "%s%.*s", root == AT_FDCWD ? "" : ".",
             (int)(last_name(path) - path), path);
    return openat(root, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int make_directories(int start, char **path, mode_t mode) {
    int dirfd = fcntl(start, F_DUPFD_CLOEXEC, 0);
    while (dirfd >= 0 && strchr(*path, '/')) {
        const char *name = strsep(path, "/");
        if (!*name)
            continue;
        SCOPED_FD parent = dirfd;
        if (mkdirat(parent, name, mode) < 0 && (errno == ENOSPC || errno == EDQUOT))
            return -1;
        dirfd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return dirfd;
}

/* After a short write, only another write sets errno to the cause. */
bool write_exactly(int file, const void *bytes, size_t size, uint64_t position) {
    for (ssize_t written; size > 0; size -= (size_t)written, position += (uint64_t)written) {
        if ((written = pwrite(file, bytes, size, (off_t)position)) <= 0)
            return false;
        bytes = (const char *)bytes + written;
    }
    return true;
}

bool have_same_bytes(int a, int b, uint64_t start, uint64_t end) {
    static char first[64 << 10], second[sizeof first];
    for (uint64_t at = start; at < end; at += sizeof first) {
        size_t size = end - at < sizeof first ? end - at : sizeof first;
        if (!read_exactly(a, first, size, at) || !read_exactly(b, second, size, at) ||
            memcmp(first, second, size) != 0)
            return false;
    }
    return true;
}

bool copy_bytes(int to, uint64_t to_offset, int from, uint64_t from_offset, uint64_t size) {
    if (size && lseek(to, (off_t)to_offset, SEEK_SET) < 0)
        return false;
    for (off_t position = (off_t)from_offset; size > 0;) {
        ssize_t copied = sendfile(to, from, &position, size < INT_MAX ? size : INT_MAX);
        if (copied <= 0)
            return copied == 0;
        size -= (uint64_t)copied;
    }
    return true;
}

bool copy_file(int to, int from, uint64_t size) {
    if (size <= SMALL_FILE_SIZE)
        return copy_bytes(to, 0, from, 0, size);
    off_t start, end = 0;
    while ((start = lseek(from, end, SEEK_DATA)) >= 0 && (uint64_t)start < size &&
           (end = lseek(from, start, SEEK_HOLE)) > start)
        if (!copy_bytes(to, (uint64_t)start, from, (uint64_t)start,
                        ((uint64_t)end < size ? (uint64_t)end : size) - (uint64_t)start))
            return false;
    return (start >= 0 || errno == ENXIO) && ftruncate(to, (off_t)size) == 0;
}

uint64_t largest_file_size(void) {
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}
