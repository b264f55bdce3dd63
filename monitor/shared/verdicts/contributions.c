#include "contributions.h"

#include <fcntl.h>
#include <search.h>
#include <sys/sysmacros.h>

#include "base/descriptors.h"
#include "writes.h"

#define UNKNOWN_LENGTH UINT64_MAX
#define RECORDS_BETWEEN_SWEEPS 4096

struct record {
    /* The time of birth tells a file from an earlier one that had its inode's number. */
    struct key {
        uint64_t device, inode, birth_seconds, birth_nanoseconds;
    } key;
    struct contribution contribution;
    uint64_t end;          /* of a tail, which is the file's size unless someone else has written */
    uint64_t scanned_size; /* at its latest close, or zero */
    uint64_t serial;
    bool appends; /* its first write went through a descriptor with O_APPEND */
};

static void *records, *survivors; /* search trees */
static size_t added_since_sweep;
static uint64_t last_serial;

static int compare(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct key));
}

/* False unless the link leads to a regular file. */
static bool identify(struct proc_path link, struct key *key, uint64_t *size) {
    struct statx file;
    if (statx(AT_FDCWD, link.path, 0, STATX_TYPE | STATX_INO | STATX_SIZE | STATX_BTIME, &file) < 0)
        return false;
    *key = (struct key){makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino,
                        (uint64_t)file.stx_btime.tv_sec, file.stx_btime.tv_nsec};
    *size = file.stx_size;
    return S_ISREG(file.stx_mode);
}

static struct record *find(const struct key *key) {
    struct record **found = tfind(key, &records, compare);
    return found ? *found : NULL;
}

static struct record *record_of(struct proc_path link) {
    struct key key;
    return identify(link, &key, &(uint64_t){0}) ? find(&key) : NULL;
}

static void insert(void **tree, struct record *record) {
    if (!tsearch(record, tree, compare))
        _exit(EXIT_FAILURE);
}

/* The first thread that still has its descriptors speaks for its process. */
static bool is_first_living_thread(const struct task *task) {
    if (!task->group)
        return false;
    FOR_EACH_MEMBER (member, task->group)
        if (member->place != AT_END || member->activity == TASK_DEFERRED)
            return member == task;
    return false;
}

static void keep_open_files_of(struct task *task) {
    size_t count = 0;
    SCOPED_MEMORY int *fds =
        is_first_living_thread(task) ? descriptors_of(task->tid, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct record *record = record_of(proc_fd_path(task->tid, fds[i]));
        if (record) {
            tdelete(record, &records, compare);
            insert(&survivors, record);
        }
    }
}

/* A close can't end a record, since other descriptors may lead to the same file. */
static void sweep(void) {
    tasks_for_each(keep_open_files_of);
    tdestroy(records, free);
    records = survivors;
    survivors = NULL;
    added_since_sweep = 0;
}

static struct record *add(const struct key *key) {
    if (++added_since_sweep > RECORDS_BETWEEN_SWEEPS)
        sweep();
    struct record *record = allocate(sizeof *record);
    record->key = *key;
    insert(&records, record);
    return record;
}

/* Zero if the call leaves a file of this size as it is. */
static uint64_t length_of(int tid, const struct asc_call *call, uint64_t size) {
    uint64_t length;
    if (call->number == ASC_NR_ftruncate)
        return call->arguments[1] == size ? 0 : UNKNOWN_LENGTH;
    return writes_to_descriptor(call->number) && length_of_write(tid, call, &length)
               ? length
               : UNKNOWN_LENGTH;
}

/* Those of a read-only descriptor if it has been closed. */
static unsigned flags_of(int tid, int fd) {
    unsigned flags;
    return descriptor_state(tid, fd, &(uint64_t){0}, &flags) ? flags : O_RDONLY;
}

/* An undo, a rotation or O_TRUNC has taken away the bytes that it describes. */
static bool is_outdated(const struct record *record, uint64_t size) {
    return (!size && !record->appends) ||
           (size < record->scanned_size && record->contribution.extent == WROTE_TAIL);
}

/*
 * Without O_APPEND, a write has appended if the file has grown by just its length, which the next
 * look shows. With it only the sum counts, since another thread's write may still be under way.
 */
void contributions_note(const struct task *task, const struct asc_call *call) {
    int fd = descriptor_changed_by(call);
    struct key key;
    uint64_t size, length;
    if (fd < 0 || !identify(proc_fd_path(task->tid, fd), &key, &size) ||
        !(length = length_of(task->tid, call, size)) ||
        (fails_to_append(call->number) && flags_of(task->tid, fd) & O_APPEND))
        return;
    struct record *record = find(&key);
    if (!record || is_outdated(record, size)) {
        unsigned flags = flags_of(task->tid, fd);
        if ((flags & O_ACCMODE) == O_RDONLY)
            return;
        record = record ? record : add(&key);
        *record = (struct record){key, {WROTE_TAIL, size}, size, .appends = flags & O_APPEND};
    }
    if ((size != record->end && !record->appends) || length == UNKNOWN_LENGTH)
        record->contribution.extent = WROTE_ANYWHERE;
    /* Their writer may yet acknowledge the scanned bytes, so a later scan must not take them. */
    if (record->scanned_size > record->contribution.start)
        record->contribution.start = record->scanned_size;
    record->end += length;
    record->serial = ++last_serial;
}

struct contribution contribution_for_scan(int file, uint64_t size, uint64_t *serial) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    *serial = record ? record->serial : 0;
    if (!record)
        return (struct contribution){.extent = WROTE_NOTHING};
    record->scanned_size = size;
    if (size == record->end || record->contribution.extent != WROTE_TAIL)
        return record->contribution;
    bool has_company = record->appends && size > record->end;
    return (struct contribution){.extent = has_company ? WROTE_AMONG_OTHERS : WROTE_ANYWHERE};
}

void contribution_pass_on(int file, struct contribution contribution) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    if (!record || contribution.extent != WROTE_TAIL)
        return;
    record->scanned_size = 0;
    if (contribution.start < record->contribution.start)
        record->contribution.start = contribution.start;
}

void contribution_forget(int file, uint64_t serial) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    if (record && (record->serial == serial || serial == ANY_SERIAL)) {
        tdelete(record, &records, compare);
        free(record);
    }
}
