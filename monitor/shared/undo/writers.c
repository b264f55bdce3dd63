/* Finds a file's writers, first by trying a lease and then by reading /proc. */
#include "writers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/process.h"

#define CLOSE_NANOSECONDS 1000000000
#define RETRY_MICROSECONDS 1000
/* Btrfs and overlays give a mapping another device than stat does, so only its inode counts. */
#define ANY_DEVICE UINT64_MAX

struct open_file {
    struct asc_file_identity identity;
    enum writer writer;
};

/* The kernel refuses a read lease with EAGAIN while anyone has the file open for writing. */
static int try_lease(int file) {
    SCOPED_FD reader = reopen(file, O_RDONLY);
    return reader >= 0 && fcntl(reader, F_SETLEASE, F_RDLCK) == 0 ? 0 : errno;
}

static void add(struct writers *writers, uint64_t device, uint64_t inode, enum writer writer) {
    ARRAY_APPEND(&writers->files, (struct open_file){.identity = {.device = device, .inode = inode},
                                                     .writer = writer});
}

static void add_descriptors(struct writers *writers, int process, enum writer writer) {
    DIR *links = fdopendir(openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!links)
        return;
    for (const struct dirent *entry; (entry = readdir(links));) {
        struct file_status link;
        struct statx file;
        /* A link's mode says how the file is open. DONT_SYNC avoids waiting for a dead server. */
        if (file_status_at(dirfd(links), entry->d_name, &link) && link.mode & S_IWUSR &&
            statx(dirfd(links), entry->d_name, AT_STATX_DONT_SYNC, STATX_INO, &file) == 0 &&
            S_ISREG(file.stx_mode))
            add(writers, makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino, writer);
    }
    closedir(links);
}

static void add_process(struct writers *writers, int tid, enum writer writer) {
    SCOPED_FD process = process_open(tid);
    if (writer == OUTSIDE_WRITER && process_status_field(process, "TracerPid") == getpid())
        writer = TRACED_WRITER;
    add_descriptors(writers, process, writer);
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, tid);
    for (size_t i = 0; i < mappings.count; i++) {
        const struct asc_mapping *mapping = &mappings.items[i];
        if (mapping->kind == ASC_MAPPED_FILE && mapping->shared &&
            (mapping->writable || writer == OWN_WRITER))
            add(writers, ANY_DEVICE, mapping->inode, writer);
    }
}

static void read_proc(struct writers *writers) {
    SCOPED_FD own = process_open(writers->tid);
    int own_pid = process_status_field(own, "Tgid");
    add_process(writers, writers->tid, OWN_WRITER);
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int pid = atoi(entry->d_name);
        if (pid > 0 && pid != own_pid && pid != getpid())
            add_process(writers, pid, OUTSIDE_WRITER);
    }
    closedir(processes);
}

static enum writer visible_writer_of(struct writers *writers, int file, bool only_mappings) {
    if (!writers->deadline) {
        read_proc(writers);
        writers->deadline = monotonic_nanoseconds() + CLOSE_NANOSECONDS;
    }
    struct file_status wanted;
    file_status_at(file, "", &wanted);
    enum writer found = NO_WRITER;
    FOR_EACH_IN_ARRAY (each, &writers->files) {
        bool matches = each->identity.device == ANY_DEVICE
                           ? each->identity.inode == wanted.identity.inode
                           : !only_mappings && is_same_file(each->identity, wanted.identity);
        if (matches && each->writer > found)
            found = each->writer;
    }
    return found;
}

/* A lease sees every writer but can't say who it is. /proc can, but may hide some processes. */
enum writer writer_of(struct writers *writers, int file) {
    int error = try_lease(file);
    if (!error)
        return NO_WRITER;
    enum writer visible = visible_writer_of(writers, file, false);
    if (visible != NO_WRITER || error != EAGAIN)
        return visible;
    /* A descriptor leaves /proc at the start of its close, but blocks a lease until the end. */
    while ((error = try_lease(file)) && monotonic_nanoseconds() < writers->deadline)
        usleep(RETRY_MICROSECONDS);
    return error ? OUTSIDE_WRITER : NO_WRITER;
}

bool is_mapped_by_another(struct writers *writers, int file) {
    return try_lease(file) != 0 && visible_writer_of(writers, file, true) > OWN_WRITER;
}

void writers_free(struct writers *writers) {
    ARRAY_FREE(&writers->files);
}
