/* Reads another process's memory map and status from /proc. */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#define ANY_THREAD O_EXCL /* This is PIDFD_THREAD, which older headers lack. */

int process_open(int pid) {
    return open(proc_directory(pid).path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static char *read_text(int fd) {
    ARRAY(char) text = {0};
    for (ssize_t got = 1; got > 0; text.count += (size_t)got) {
        ARRAY_RESERVE(&text, text.count + 2 * ASC_PAGE_SIZE);
        got = pread(fd, text.items + text.count, text.capacity - text.count - 1, (off_t)text.count);
        if (got < 0) {
            ARRAY_FREE(&text);
            return NULL;
        }
    }
    text.items[text.count] = '\0';
    return text.items;
}

int mappings_open(int process) {
    return openat(process, "maps", O_RDONLY | O_CLOEXEC);
}

static bool read_mappings(struct mappings *mappings, int maps, bool only_executable) {
    *mappings = (struct mappings){.text = read_text(maps)};
    for (char *rest = mappings->text; rest;) {
        struct asc_mapping mapping;
        if (asc_parse_mapping(strsep(&rest, "\n"), &mapping) &&
            (mapping.executable || !only_executable))
            ARRAY_APPEND(mappings, mapping);
    }
    return mappings->text != NULL;
}

bool mappings_read(struct mappings *mappings, int maps) {
    return read_mappings(mappings, maps, true);
}

bool mappings_read_all(struct mappings *mappings, int tid) {
    SCOPED_FD process = process_open(tid);
    SCOPED_FD maps = mappings_open(process);
    return read_mappings(mappings, maps, false);
}

void mappings_free(struct mappings *mappings) {
    free(mappings->items);
    free(mappings->text);
}

const struct asc_mapping *mapping_at(const struct mappings *mappings, uint64_t address) {
    for (size_t i = 0; i < mappings->count; i++)
        if (address >= mappings->items[i].start && address < mappings->items[i].end)
            return &mappings->items[i];
    return NULL;
}

bool mapping_open(const struct asc_mapping *mapping, int root, struct elf_file *elf) {
    elf->fd = -1;
    /* The kernel names a file from the reader's root where it can, and else from the process's. */
    return mapping->kind == ASC_MAPPED_FILE && !mapping->deleted &&
           (elf_open(elf, root, mapping->path + 1) || elf_open(elf, AT_FDCWD, mapping->path));
}

bool mapping_open_linked(const struct asc_mapping *mapping, int process, struct elf_file *elf) {
    SCOPED_FD handle = openat(
        process, proc_path(PROC_RELATIVE, "map_files/%lx-%lx", mapping->start, mapping->end).path,
        O_PATH | O_CLOEXEC);
    return elf_reopen(elf, handle);
}

struct asc_file_identity process_standard_error(int process) {
    struct stat status = {0};
    fstatat(process, "fd/2", &status, 0);
    return (struct asc_file_identity){.device = status.st_dev, .inode = status.st_ino};
}

char *process_status(int process) {
    SCOPED_FD fd = openat(process, "status", O_RDONLY | O_CLOEXEC);
    return read_text(fd);
}

const char *status_line(const char *status, const char *name) {
    char label[32];
    snprintf(label, sizeof label, "\n%s:", name);
    const char *line = status ? strstr(status, label) : NULL;
    return line ? line + strlen(label) : NULL;
}

static uint64_t read_status(int process, const char *name, int base) {
    SCOPED_MEMORY char *status = process_status(process);
    const char *line = status_line(status, name);
    return line ? strtoull(line, NULL, base) : UINT64_MAX;
}

int process_status_field(int process, const char *name) {
    return (int)read_status(process, name, 10);
}

bool process_is_leader(int tid) {
    SCOPED_FD process = process_open(tid);
    return process_status_field(process, "Tgid") == tid;
}

uint32_t process_file_system_user(int process) {
    SCOPED_MEMORY char *status = process_status(process);
    const char *line = status_line(status, "Uid");
    uint32_t user;
    return line && sscanf(line, "%*u %*u %*u %u", &user) == 1 ? user : UINT32_MAX;
}

bool process_has_capability(int process, unsigned capability) {
    uint64_t held = read_status(process, "CapEff", 16);
    return held != UINT64_MAX && held >> capability & 1;
}

bool process_shares_our(int process, const char *namespace) {
    struct stat theirs, ours;
    /* A kernel without this kind of namespace has just the one. */
    if (stat(proc_path(PROC_SELF, "ns/%s", namespace).path, &ours) < 0)
        return errno == ENOENT;
    return fstatat(process, proc_path(PROC_RELATIVE, "ns/%s", namespace).path, &theirs, 0) == 0 &&
           theirs.st_ino == ours.st_ino;
}

bool process_catches(int process, int signal) {
    return read_status(process, "SigCgt", 16) >> (signal - 1) & 1;
}

bool process_has_pending(int process, int signal) {
    uint64_t pending = read_status(process, "SigPnd", 16) | read_status(process, "ShdPnd", 16);
    return pending >> (signal - 1) & 1;
}

bool process_ignores(int process, int signal) {
    uint64_t bit = 1ull << (signal - 1);
    bool by_default =
        signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG || signal == SIGCONT;
    return !process_catches(process, signal) &&
           (by_default || read_status(process, "SigIgn", 16) & bit);
}

int process_borrow(int process, int fd) {
    /* The leader may have ended, but before Linux 6.9 no other thread can be asked. */
    SCOPED_FD handle =
        (int)syscall(SYS_pidfd_open, process_status_field(process, "Pid"), ANY_THREAD);
    if (handle < 0)
        handle = (int)syscall(SYS_pidfd_open, process_status_field(process, "Tgid"), 0);
    return (int)syscall(SYS_pidfd_getfd, handle, fd, 0);
}
