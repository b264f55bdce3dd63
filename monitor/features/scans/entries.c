/* Builds an entry of the undo log for each kind of change, after checking that it can be undone. */
#include "entries.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/descriptors.h"
#include "shared/paths/walk.h"
#include "shared/verdicts/setup.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#define OWNER_CAPABILITIES (1ull << CAP_CHOWN | 1ull << CAP_FOWNER | 1ull << CAP_FSETID)

/* Declares an entry that is freed at the end of the block, unless `add` has taken it. */
#define DRAFT_ENTRY(entry, kind, task)                                                             \
    SCOPED(entry_free) struct entry *entry = entry_new(kind, credentials_of(task))

static bool can_be_restored(int file) {
    /* On any other file system, a write may be a message to the kernel, a server or a machine. */
    static const long kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, ZFS_SUPER_MAGIC,
                                 TMPFS_MAGIC};
    struct statx status;
    return is_on_one_of(file, kinds, ASC_COUNT(kinds)) &&
           statx(file, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           !(status.stx_attributes & STATX_ATTR_APPEND);
}

static bool take_name(struct entry *entry, size_t index, const char *name) {
    const char *area = checks_undo_area()->path;
    entry->names[index] = copy_string(name);
    /* A change to the undo area or a directory above it could damage the log, so it must wait. */
    return name[0] == '/' && !path_below(area, name) && !path_below(name, area);
}

static bool take_file(struct entry *entry, int file) {
    return (entry->file = fcntl(file, F_DUPFD_CLOEXEC, 0)) >= 0 &&
           file_status_at(file, "", &entry->change.before) && can_be_restored(file);
}

/* Fails for a file that has lost this name but kept another, since a recovery couldn't find it. */
static bool take_file_and_its_name(struct entry *entry, size_t index, int file) {
    char name[PATH_MAX];
    if (!take_file(entry, file) || !name_of_descriptor(file, name))
        return false;
    if (asc_strip_deleted(name) && (entry->change.before.links || starts_with(name, "/memfd:")))
        return false;
    return take_name(entry, index, name);
}

static bool take_place(struct entry *entry, size_t index, int root, const char *path) {
    char directory_name[PATH_MAX], name[PATH_MAX];
    struct file_status file_status;
    int directory = entry->directories[index] = open_parent_directory(root, path);
    if (!file_status_at(directory, "", &file_status) || !can_be_restored(directory) ||
        !name_of_descriptor(directory, directory_name))
        return false;
    entry->change.directories[index] = file_status.identity;
    return snprintf(name, sizeof name, "%s/%s", directory_name[1] ? directory_name : "",
                    last_name(path)) < PATH_MAX &&
           take_name(entry, index, name);
}

static bool can_act(const struct entry *entry) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting;
}

/* An undo must also read the file, to copy it to the quarantine. */
static bool may_rewrite(const struct entry *entry) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting &&
           syscall(SYS_faccessat2, entry->file, "", R_OK | W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
}

static int open_to_save(const struct entry *entry) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting ? reopen(entry->file, O_RDONLY) : -1;
}

static bool add(struct task *task, struct entry **draft) {
    struct speculation *speculation = speculation_of(task);
    struct entry *entry = *draft;
    if (!undo_log_has_room(&speculation->undo_log, entry->change.saved_size) || !can_act(entry))
        return false;
    SCOPED_FD source = entry->change.saved_size ? open_to_save(entry) : -1;
    if (entry->change.saved_size && source < 0)
        return false;
    *draft = NULL;
    entry->pending_check = speculation->latest;
    if (!undo_log_add(&speculation->undo_log, entry, source)) {
        speculation_abandon(task, NULL, "can't write the undo log in %s/undo: %m",
                            checks_undo_area()->path);
        return false;
    }
    speculation->changing_task = task;
    speculation->incomplete_count++;
    return true;
}

/* A write or a chown clears the setuid and setgid bits, so files that have them are left out. */
static bool is_plain_file(const struct file_status *file) {
    return S_ISREG(file->mode) && !(file->mode & (S_ISUID | S_ISGID));
}

static bool has_capabilities(const struct entry *entry) {
    return entry->change.before.mode & 0111 &&
           getxattr(proc_fd_path(PROC_SELF, entry->file).path, "security.capability", NULL, 0) >= 0;
}

/*
 * Someone may be reading the file behind standard output or error, by whichever descriptor the
 * program writes it.
 */
static bool is_standard_stream(const struct task *task, const struct file_status *file) {
    struct file_status stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (descriptor_file_status(task->tid, fd, &stream) &&
            is_same_file(stream.identity, file->identity))
            return true;
    return false;
}

/* Holds the file's directory, so that a rollback can tell whether someone has moved the file. */
static bool take_its_directory(struct entry *entry) {
    struct file_status directory;
    entry->directories[0] = open_parent_directory(AT_FDCWD, entry->names[0]);
    file_status_at(entry->directories[0], "", &directory);
    entry->change.directories[0] = directory.identity;
    struct file_status named;
    return !entry->change.before.links ||
           (file_status_at(entry->directories[0], last_name(entry->names[0]), &named) &&
            is_same_file(named.identity, entry->change.before.identity));
}

bool log_writing(struct task *task, int file, uint64_t offset, uint64_t length) {
    DRAFT_ENTRY(entry, WRITTEN, task);
    struct change *change = &entry->change;
    if (!take_file_and_its_name(entry, 0, file) || !is_plain_file(&change->before) ||
        has_capabilities(entry) || !may_rewrite(entry) ||
        is_standard_stream(task, &change->before) || !take_its_directory(entry))
        return false;
    change->offset = offset < change->before.size ? offset : change->before.size;
    uint64_t rest = change->before.size - change->offset;
    change->saved_size = length < rest ? length : rest;
    return add(task, &entry);
}

bool log_mode(struct task *task, int file) {
    DRAFT_ENTRY(entry, MODE_SET, task);
    const struct file_status *before = &entry->change.before;
    return take_file_and_its_name(entry, 0, file) &&
           (is_plain_file(before) || (S_ISDIR(before->mode) && !(before->mode & S_ISGID))) &&
           add(task, &entry);
}

bool log_creation(struct task *task, int root, const char *path) {
    DRAFT_ENTRY(entry, CREATED, task);
    return take_place(entry, 0, root, path) && add(task, &entry);
}

/*
 * Only the file's owner can create it again with that owner, or remove it from a sticky directory.
 */
static bool is_its_own(const struct change *change) {
    const struct credentials *credentials = &change->credentials;
    return (credentials->capabilities & OWNER_CAPABILITIES) == OWNER_CAPABILITIES ||
           (change->before.user == credentials->user &&
            credentials_have_group(credentials, change->before.group));
}

bool log_link(struct task *task, int file, int root, const char *path) {
    DRAFT_ENTRY(entry, LINKED, task);
    return take_file_and_its_name(entry, 1, file) && is_its_own(&entry->change) &&
           take_place(entry, 0, root, path) && add(task, &entry);
}

/* Looks for extended attributes that a copy would lose. SELinux labels a new file by itself. */
static bool has_attributes(int file) {
    char names[sizeof "security.selinux"];
    ssize_t size = listxattr(proc_fd_path(PROC_SELF, file).path, names, sizeof names);
    return size < 0 ? errno != ENOTSUP : size > 0 && strcmp(names, "security.selinux") != 0;
}

bool log_removal(struct task *task, int file, int root, const char *path) {
    DRAFT_ENTRY(entry, REMOVED, task);
    if (!take_file(entry, file) || !is_plain_file(&entry->change.before) ||
        !is_its_own(&entry->change) || has_attributes(file))
        return false;
    entry->change.saved_size = entry->change.before.size;
    return take_place(entry, 0, root, path) && add(task, &entry);
}

bool log_move(struct task *task, int file, int root, const char *from, const char *to) {
    DRAFT_ENTRY(entry, MOVED, task);
    return take_file(entry, file) && is_its_own(&entry->change) &&
           take_place(entry, 0, root, from) && take_place(entry, 1, root, to) && add(task, &entry);
}
