/* Finds the files that a call reads or closes, and submits a snapshot of each to the workers. */
#include "snapshots.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/magic.h>
#include <sys/mman.h>

#include "base/descriptors.h"
#include "core/pattern.h"
#include "shared/verdicts/setup.h"
#include "shared/verdicts/write_tracking.h"
#include "tracer/bindings.h"

/* A larger snapshot goes to the disk. */
#define LARGEST_IN_MEMORY (64 << 20)
#define UNKNOWN_NAME "/(a file whose name is too long)"
#define SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

bool scans_opens(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (binding_table(binding)->header->flags & ASC_FLAG_SCANS_OPENS)
            return true;
    return false;
}

bool scans_closes(const struct group *group) {
    FOR_EACH_BINDING (binding, group) {
        const struct asc_table *table = binding_table(binding);
        for (uint32_t i = 0; i < table->header->check_count; i++)
            if (table->checks[i].occasions & ASC_WHEN_CLOSE)
                return true;
    }
    return false;
}

bool scans_have_room(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (pool_of(binding->image) && pool_is_full(pool_of(binding->image)))
            return false;
    return pending_checks_have_room();
}

static bool is_listed(const char *patterns, const char *path) {
    while (*patterns && !asc_pattern_matches(patterns, path))
        patterns = asc_next_string(patterns);
    return *patterns;
}

/* A candidate is a file that the checks may want to scan. */
struct candidate {
    struct job job;
    int fd;                /* This is the task's descriptor, or -1. */
    int file;              /* This is the tracer's O_PATH descriptor. */
    bool has_unknown_name; /* Every pattern then counts as a match. */
    bool was_mapped;       /* The file may then have been written without a system call. */
    struct file_status file_status;
};

/* Returns a mask in which bit N is set if the binding's check N wants this file. */
static uint32_t checks_for(const struct binding *binding, const struct candidate *candidate) {
    const struct asc_table *table = binding_table(binding);
    uint32_t checks = 0;
    for (uint32_t i = 0; pool_of(binding->image) && i < table->header->check_count; i++)
        if (table->checks[i].occasions & candidate->job.occasion &&
            (candidate->has_unknown_name ||
             is_listed(table->strings + table->checks[i].patterns, candidate->job.path)))
            checks |= 1u << i;
    return checks;
}

static bool is_wanted(const struct group *group, const struct candidate *candidate) {
    FOR_EACH_BINDING (binding, group)
        if (checks_for(binding, candidate))
            return true;
    return false;
}

/* The files of these file systems are the kernel's controls, and reading one may have effects. */
static bool holds_no_data(int file) {
    static const long kinds[] = {PROC_SUPER_MAGIC,    SYSFS_MAGIC,   CGROUP_SUPER_MAGIC,
                                 CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
                                 SECURITYFS_MAGIC,    SELINUX_MAGIC};
    return is_on_one_of(file, kinds, ASC_COUNT(kinds));
}

static bool copy_from_task(struct task *task, const struct candidate *candidate, int copy) {
    SCOPED_FD source = speculation_of(task)->holds_leases ? -1 : reopen(candidate->file, O_RDONLY);
    if (source >= 0)
        return copy_file(copy, source, candidate->file_status.size);
    /* The task's own descriptor works whatever the file's mode, but its position must not move. */
    SCOPED_FD process = process_open(task->tid);
    SCOPED_FD borrowed = process_borrow(process, candidate->fd);
    if (copy_bytes(copy, 0, borrowed, 0, candidate->file_status.size))
        return true;
    /* The descriptor is not open for reading, so the file's mode is the real obstacle. */
    if (errno == EBADF)
        errno = EACCES;
    return false;
}

/* Returns a copy that nobody can change any more, or -1. */
static int take_snapshot(struct task *task, const struct candidate *candidate) {
    uint64_t size = candidate->file_status.size;
    /* A file above the hard `ulimit -f` can't be copied, so the process waits during its scan. */
    if (size > largest_file_size()) {
        speculation_of(task)->is_draining = true;
        return reopen(candidate->file, O_RDONLY);
    }
    bool is_large = size > LARGEST_IN_MEMORY;
    /* Anyone may read the copy, since a check may reopen it. It has no name to be found by. */
    SCOPED_FD copy =
        is_large ? openat(checks_undo_area()->logs, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0444)
                 : memfd_create("asc-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (copy < 0 || (size && !copy_from_task(task, candidate, copy)))
        return -1;
    if (is_large)
        return reopen(copy, O_RDONLY);
    return fcntl(copy, F_ADD_SEALS, SEALS) < 0 ? -1 : fcntl(copy, F_DUPFD_CLOEXEC, 0);
}

static struct entry *hold_for_quarantine(struct task *task, const struct candidate *candidate) {
    const struct credentials *credentials = credentials_of(task);
    if (!credentials)
        return NULL;
    struct entry *entry = entry_new(WRITTEN, credentials);
    entry->change.before = candidate->file_status;
    entry->names[0] = copy_string(candidate->job.path);
    entry->file = fcntl(candidate->file, F_DUPFD_CLOEXEC, 0);
    entry->directories[0] = open_parent_directory(AT_FDCWD, candidate->job.path);
    return entry;
}

static void submit(struct task *task, const struct binding *binding, struct candidate *candidate) {
    struct job *job = &candidate->job;
    int snapshot = take_snapshot(task, candidate);
    if (snapshot < 0) {
        speculation_abandon(task, job->path, "can't copy the file for its scan: %m");
        return;
    }
    struct pending_check *pending_check = pending_check_open(task, binding->image, job->path);
    pending_check->snapshot = snapshot;
    pending_check->size = candidate->file_status.size;
    if (job->occasion == ASC_WHEN_CLOSE) {
        pending_check->written = hold_for_quarantine(task, candidate);
        pending_check->written_range = written_range_for_scan(candidate->file, pending_check->size,
                                                              &pending_check->written_range_serial);
        if (candidate->was_mapped || speculation_of(task)->uses_aio)
            pending_check->written_range.extent = WROTE_ANYWHERE;
        pending_check->joins_previous = scan_state_find(task)->has_closed;
        scan_state_find(task)->has_closed = true;
    }
    job->number = pending_check->verdict.number;
    pool_submit(pool_of(binding->image), job, snapshot);
    pending_check_notice_breakdown(pending_check);
}

static void abandon_unless_closed(struct task *task, int fd) {
    if (errno != ENOENT && errno != ESRCH)
        speculation_abandon(task, NULL, "the tracer can't look at descriptor %d: %m", fd);
}

/* Opens and names the candidate. Returns false unless the link leads to a regular file. */
static bool identify(struct task *task, struct proc_path link, struct candidate *candidate) {
    char *path = candidate->job.path;
    candidate->has_unknown_name = read_link(AT_FDCWD, link.path, path) != 0;
    if (candidate->has_unknown_name)
        strcpy(path, UNKNOWN_NAME);
    if (path[0] != '/')
        return false;
    candidate->file = open(link.path, O_PATH | O_CLOEXEC);
    if (candidate->file < 0 || !file_status_at(candidate->file, "", &candidate->file_status)) {
        abandon_unless_closed(task, candidate->fd);
        return false;
    }
    bool has_lost_name = asc_strip_deleted(path);
    candidate->has_unknown_name |= has_lost_name && candidate->file_status.links;
    return S_ISREG(candidate->file_status.mode) && !(has_lost_name && starts_with(path, "/memfd:"));
}

static void close_candidate(struct candidate *candidate) {
    close_descriptor(&candidate->file);
}

static void follow_mapping(struct task *task, struct candidate *candidate) {
    struct speculation *speculation = speculation_of(task);
    struct mapped_file mapped = {.file = candidate->file};
    candidate->was_mapped = speculation->shares_memory && is_mapped_for_writing(task->tid, &mapped);
    if (candidate->was_mapped && !speculation->is_ending &&
        !mapped_files_add(&speculation->mapped, mapped))
        speculation_abandon(task, candidate->job.path, "can't hold a mapped file for its scan: %m");
}

enum scanning { NOT_WANTED, SCANNED, NO_ROOM };

static enum scanning scan_link(struct task *task, struct proc_path link,
                               struct candidate *candidate) {
    if (!identify(task, link, candidate) || !is_wanted(task->group, candidate) ||
        holds_no_data(candidate->file))
        return NOT_WANTED;
    if (!scans_have_room(task->group))
        return NO_ROOM;
    bool is_close = candidate->job.occasion == ASC_WHEN_CLOSE;
    if (is_close && !candidate->was_mapped)
        follow_mapping(task, candidate);
    FOR_EACH_BINDING (binding, task->group) {
        candidate->job.checks = checks_for(binding, candidate);
        if (candidate->job.checks && (candidate->file_status.size || is_close))
            submit(task, binding, candidate);
    }
    return SCANNED;
}

/* Scans at an open only if the descriptor can read, and at a close only if it can write. */
static enum scanning scan(struct task *task, int fd, uint32_t occasion) {
    mode_t access;
    if (!descriptor_access(task->tid, fd, &access)) {
        abandon_unless_closed(task, fd);
        return NOT_WANTED;
    }
    if (!(access & (occasion == ASC_WHEN_OPEN ? S_IRUSR : S_IWUSR)))
        return NOT_WANTED;
    SCOPED(close_candidate)
    struct candidate candidate = {.job.occasion = occasion, .fd = fd, .file = -1};
    return scan_link(task, proc_fd_path(task->tid, fd), &candidate);
}

/* Scans the closed files whose mappings have gone, or all of them at the process's end. */
static bool scan_unmapped(struct task *task, bool is_end) {
    struct mapped_files *list = &speculation_of(task)->mapped;
    for (size_t i = list->count; i-- > 0;) {
        if (!is_end && is_still_mapped(task->tid, &list->items[i]))
            continue;
        SCOPED(close_candidate)
        struct candidate candidate = {
            .job.occasion = ASC_WHEN_CLOSE, .fd = -1, .file = -1, .was_mapped = true};
        if (scan_link(task, proc_fd_path(PROC_SELF, list->items[i].file), &candidate) == NO_ROOM)
            return false;
        mapped_files_remove(list, i);
    }
    return true;
}

struct input *input_at(struct speculation *speculation, int fd) {
    while (speculation->inputs.count <= (size_t)fd)
        ARRAY_APPEND(&speculation->inputs, (struct input){0});
    return &speculation->inputs.items[fd];
}

bool input_is_current(const struct input *input, const struct file_status *now) {
    return is_same_file(input->file_status.identity, now->identity) &&
           have_same_content(&input->file_status, now) &&
           input->file_status.changed == now->changed;
}

bool scan_input(struct task *task, int fd) {
    struct file_status now;
    if (!descriptor_file_status(task->tid, fd, &now)) {
        abandon_unless_closed(task, fd);
        return true;
    }
    struct input *input = input_at(speculation_of(task), fd);
    if (input_is_current(input, &now))
        return true;
    enum scanning scanning = S_ISREG(now.mode) ? scan(task, fd, ASC_WHEN_OPEN) : NOT_WANTED;
    if (scanning != NO_ROOM)
        *input = (struct input){.file_status = now, .is_scanned = scanning == SCANNED};
    return scanning != NO_ROOM;
}

static bool closes_at_exec(int tid, int fd) {
    uint64_t position;
    unsigned flags;
    return !descriptor_state(tid, fd, &position, &flags) || flags & O_CLOEXEC;
}

/*
 * Scans the descriptors from `first` to `last`. A repeated call goes on where the last one left
 * off, since each scan may have to wait for room.
 */
static bool scan_closing(struct task *task, uint32_t first, uint32_t last, bool only_at_exec) {
    size_t count = 1;
    int one = (int)first;
    SCOPED_MEMORY int *all = first == last ? NULL : descriptors_of(task->tid, &count);
    struct scan_state *scan_state = scan_state_of(task);
    if (first != last && !all && !scan_state->scanned_below++)
        abandon_unless_closed(task, one);
    for (const int *fd = all ? all : &one; count > 0; fd++, count--) {
        if (*fd < scan_state->scanned_below || (uint32_t)*fd < first || (uint32_t)*fd > last ||
            *fd == INT_MAX || (only_at_exec && !closes_at_exec(task->tid, *fd)))
            continue;
        if (scan(task, *fd, ASC_WHEN_CLOSE) == NO_ROOM)
            return false;
        scan_state->scanned_below = *fd + 1;
    }
    return true;
}

bool is_last_thread(const struct task *task) {
    FOR_EACH_MEMBER (other, task->group)
        if (other != task && other->place != AT_END)
            return false;
    return true;
}

bool scan_at_end(struct task *task) {
    speculation_of(task)->is_ending = true;
    return scan_unmapped(task, true) && scan_closing(task, 0, UINT32_MAX, false);
}

/* Scans an input only once for each call, or a file that keeps changing would delay it for ever. */
static bool scan_source(struct task *task, int fd) {
    struct scan_state *scan_state = scan_state_of(task);
    if (scan_state->scanned_below || !scans_opens(task->group))
        return true;
    bool has_room = scan_input(task, fd);
    scan_state->scanned_below = has_room;
    return has_room;
}

bool scan_before(struct task *task, const struct asc_call *call) {
    uint32_t first = (uint32_t)call->arguments[0], second = (uint32_t)call->arguments[1];
    if (!scan_unmapped(task, false))
        return false;
    switch (call->number) {
    case ASC_NR_close:
        return scan_closing(task, first, first, false);
    case ASC_NR_dup2:
    case ASC_NR_dup3:
        return first == second || scan_closing(task, second, second, false);
    case ASC_NR_close_range:
        return call->arguments[2] & CLOSE_RANGE_CLOEXEC || scan_closing(task, first, second, false);
    case ASC_NR_execve:
    case ASC_NR_execveat:
        return scan_closing(task, 0, UINT32_MAX, true);
    case ASC_NR_exit:
        return !is_last_thread(task) || scan_at_end(task);
    case ASC_NR_exit_group:
        return scan_at_end(task);
    case ASC_NR_mmap:
        return call->arguments[3] & MAP_ANONYMOUS || scan_source(task, (int)call->arguments[4]);
    case ASC_NR_sendfile:
        return scan_source(task, (int)second);
    case ASC_NR_splice:
    case ASC_NR_copy_file_range:
        return scan_source(task, (int)first);
    }
    return !asc_reads(call->number) || scan_source(task, (int)first);
}
