/* Keeps a record for each file that the tree is writing, in a search tree. */
#include "write_tracking.h"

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
    struct written_range written_range;
    /* The program's writes end here. That is the file's size, unless someone else has written. */
    uint64_t end;
    uint64_t scanned_size; /* This is the file's size at its latest close, or zero. */
    uint64_t serial;
    bool appends; /* The first write went through a descriptor with O_APPEND. */
};

/* These are roots for tsearch. A sweep moves the records that it keeps to `survivors`. */
static void *records, *survivors;
static size_t added_since_sweep;
static uint64_t last_serial;

static int compare(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct key));
}

/* Returns false unless the link leads to a regular file. */
static bool identify(struct proc_path link, struct key *key, uint64_t *size) {
    struct statx file;
    if (statx(AT_FDCWD, link.path, 0, STATX_TYPE | STATX_INO | STATX_SIZE | STATX_BTIME, &file) < 0)
        return false;
    *key = (struct key){.device = makedev(file.stx_dev_major, file.stx_dev_minor),
                        .inode = file.stx_ino,
                        .birth_seconds = (uint64_t)file.stx_btime.tv_sec,
                        .birth_nanoseconds = file.stx_btime.tv_nsec};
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

/*
 * Threads share their descriptors, so a sweep looks only at the first thread that still has them.
 */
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

/*
 * Frees the records of files that no task has open. A close can't do that, since other descriptors
 * may lead to the same file.
 */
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

/* Returns how many bytes the call writes, or zero if it leaves a file of this size as it is. */
static uint64_t length_of(int tid, const struct asc_call *call, uint64_t size) {
    uint64_t length;
    if (call->number == ASC_NR_ftruncate)
        return call->arguments[1] == size ? 0 : UNKNOWN_LENGTH;
    return writes_to_descriptor(call->number) && length_of_write(tid, call, &length)
               ? length
               : UNKNOWN_LENGTH;
}

/* Returns the descriptor's open flags, or O_RDONLY if it has been closed. */
static unsigned flags_of(int tid, int fd) {
    unsigned flags;
    return descriptor_state(tid, fd, &(uint64_t){0}, &flags) ? flags : O_RDONLY;
}

/* Returns true if an undo, a log rotation or O_TRUNC has removed the bytes of the record. */
static bool is_outdated(const struct record *record, uint64_t size) {
    return (!size && !record->appends) ||
           (size < record->scanned_size && record->written_range.extent == WROTE_TAIL);
}

/*
 * Without O_APPEND, a write has appended if the file has grown by exactly its length, which the
 * next call or scan shows. With O_APPEND only the sum of the lengths is compared, at the scan,
 * since another thread's write may still be under way.
 */
void written_range_note_call(const struct task *task, const struct asc_call *call) {
    int fd = descriptor_changed_by(call);
    struct key key;
    uint64_t size;
    if (fd < 0 || !identify(proc_fd_path(task->tid, fd), &key, &size))
        return;
    uint64_t length = length_of(task->tid, call, size);
    if (!length || (fails_to_append(call->number) && flags_of(task->tid, fd) & O_APPEND))
        return;
    struct record *record = find(&key);
    if (!record || is_outdated(record, size)) {
        unsigned flags = flags_of(task->tid, fd);
        if ((flags & O_ACCMODE) == O_RDONLY)
            return;
        record = record ? record : add(&key);
        *record = (struct record){.key = key,
                                  .written_range = {.extent = WROTE_TAIL, .start = size},
                                  .end = size,
                                  .appends = flags & O_APPEND};
    }
    if ((size != record->end && !record->appends) || length == UNKNOWN_LENGTH)
        record->written_range.extent = WROTE_ANYWHERE;
    /* The writer of the scanned bytes may yet acknowledge them, so a later scan must leave them. */
    if (record->scanned_size > record->written_range.start)
        record->written_range.start = record->scanned_size;
    record->end += length;
    record->serial = ++last_serial;
}

struct written_range written_range_for_scan(int file, uint64_t size, uint64_t *serial) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    *serial = record ? record->serial : 0;
    if (!record)
        return (struct written_range){.extent = WROTE_NOTHING};
    record->scanned_size = size;
    if (size == record->end || record->written_range.extent != WROTE_TAIL)
        return record->written_range;
    bool has_other_writers = record->appends && size > record->end;
    return (struct written_range){.extent =
                                      has_other_writers ? WROTE_AMONG_OTHERS : WROTE_ANYWHERE};
}

void written_range_pass_on(int file, struct written_range written_range) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    if (!record || written_range.extent != WROTE_TAIL)
        return;
    record->scanned_size = 0;
    if (written_range.start < record->written_range.start)
        record->written_range.start = written_range.start;
}

void written_range_forget(int file, uint64_t serial) {
    struct record *record = record_of(proc_fd_path(PROC_SELF, file));
    if (record && (record->serial == serial || serial == ANY_SERIAL)) {
        tdelete(record, &records, compare);
        free(record);
    }
}
