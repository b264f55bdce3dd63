/* Writes an undo log as changes come and go, and loads one that a dead tracer has left. */
#include "undo_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>

#define MAGIC "asc-undo"
#define MAX_SIZE (64 << 20)
#define MAX_ENTRIES 1024 /* This bounds the entries of all logs together. */
#define DESCRIPTORS_TO_AN_ENTRY 3

static size_t entries_in_all;

struct entry *entry_new(enum change_kind kind, const struct credentials *credentials) {
    struct entry *entry = allocate(sizeof *entry);
    *entry = (struct entry){
        .change = {.kind = kind, .credentials = *credentials}, .file = -1, .directories = {-1, -1}};
    return entry;
}

void entry_free(struct entry **entry) {
    if (!*entry)
        return;
    close_descriptor(&(*entry)->file);
    for (size_t i = 0; i < ASC_COUNT((*entry)->names); i++) {
        close_descriptor(&(*entry)->directories[i]);
        free((*entry)->names[i]);
    }
    free(*entry);
}

uint64_t entry_saved_at(const struct entry *entry) {
    const uint32_t *sizes = entry->change.name_sizes;
    return entry->position + sizeof entry->change + sizes[0] + sizes[1];
}

/* Reads the boot id. It stays empty where /proc/sys is hidden, as under ProcSubset=pid. */
static void read_boot(char boot[sizeof(struct undo_log_header){0}.boot]) {
    SCOPED_FD file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    (void)!read(file, boot, sizeof(struct undo_log_header){0}.boot - 1);
}

void undo_log_init(struct undo_log *undo_log, const struct undo_area *area, int pid,
                   const char *program) {
    *undo_log = (struct undo_log){.area = area, .file = -1};
    struct undo_log_header *header = &undo_log->header;
    *header = (struct undo_log_header){.magic = MAGIC,
                                       .version = UNDO_LOG_VERSION,
                                       .pid = (uint32_t)pid,
                                       .first = sizeof *header,
                                       .end = sizeof *header};
    snprintf(header->program, sizeof header->program, "%s", program);
}

static void free_entries(struct undo_log *undo_log, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++)
        entry_free(&undo_log->items[i]);
    undo_log->count -= count;
    entries_in_all -= count;
    if (undo_log->count > first)
        memmove(undo_log->items + first, undo_log->items + first + count,
                (undo_log->count - first) * sizeof *undo_log->items);
}

void undo_log_close(struct undo_log *undo_log) {
    if (undo_log->file >= 0 && !undo_log->count && !undo_log->is_broken)
        unlinkat(undo_log->area->logs, undo_log->name, 0);
    close_descriptor(&undo_log->file);
    free_entries(undo_log, 0, undo_log->count);
    ARRAY_FREE(undo_log);
}

bool undo_log_has_room(const struct undo_log *undo_log, uint64_t saved_size) {
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t end = undo_log->header.end + sizeof(struct change) + 2 * PATH_MAX + saved_size;
    /* The entries may use half of the tracer's descriptors. */
    return entries_in_all < MAX_ENTRIES &&
           entries_in_all < limit.rlim_cur / 2 / DESCRIPTORS_TO_AN_ENTRY &&
           saved_size <= MAX_SIZE && end <= MAX_SIZE && end <= largest_file_size();
}

static bool write_header(const struct undo_log *undo_log) {
    return write_exactly(undo_log->file, &undo_log->header, sizeof undo_log->header, 0);
}

static bool create(struct undo_log *undo_log) {
    read_boot(undo_log->header.boot);
    /* Until the new file is locked, a recovery may take it for a leftover and remove it. */
    for (struct stat status = {0}; !status.st_nlink;) {
        close_descriptor(&undo_log->file);
        snprintf(undo_log->name, sizeof undo_log->name, "%u-%08x", undo_log->header.pid,
                 randombytes_random());
        undo_log->file = openat(undo_log->area->logs, undo_log->name,
                                O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (undo_log->file < 0 || flock(undo_log->file, LOCK_EX) < 0 ||
            fstat(undo_log->file, &status) < 0)
            return false;
    }
    return write_header(undo_log);
}

static void append(struct undo_log *undo_log, struct entry *entry) {
    ARRAY_APPEND(undo_log, entry);
    entries_in_all++;
}

static bool write_entry(struct undo_log *undo_log, struct entry *entry, int source) {
    static char record[sizeof entry->change + 2 * PATH_MAX];
    struct change *change = &entry->change;
    char *end = record + sizeof *change;
    for (size_t i = 0; i < ASC_COUNT(entry->names) && entry->names[i]; i++) {
        change->name_sizes[i] = (uint32_t)strnlen(entry->names[i], PATH_MAX);
        end = mempcpy(end, entry->names[i], change->name_sizes[i]);
    }
    memcpy(record, change, sizeof *change);
    return write_exactly(undo_log->file, record, (size_t)(end - record), entry->position) &&
           copy_bytes(undo_log->file, entry_saved_at(entry), source, change->offset,
                      change->saved_size);
}

bool undo_log_add(struct undo_log *undo_log, struct entry *entry, int source) {
    entry->position = undo_log->header.end;
    errno = EIO;
    if (!undo_log->is_broken && (undo_log->file >= 0 || create(undo_log)) &&
        write_entry(undo_log, entry, source)) {
        undo_log->header.end = entry_saved_at(entry) + entry->change.saved_size;
        if (write_header(undo_log)) {
            append(undo_log, entry);
            return true;
        }
    }
    int cause = errno;
    undo_log->header.end = entry->position;
    (void)!ftruncate(undo_log->file, (off_t)undo_log->header.end);
    entry_free(&entry);
    errno = cause;
    return false;
}

/* A failed write is harmless here: a recovery then merely keeps one more copy. */
void undo_log_complete(struct undo_log *undo_log, struct entry *entry) {
    entry->change.is_complete = true;
    write_exactly(undo_log->file, &entry->change, sizeof entry->change, entry->position);
}

static void note_bounds(struct undo_log *undo_log) {
    struct undo_log_header *header = &undo_log->header;
    header->first = undo_log->count ? undo_log->items[0]->position : sizeof *header;
    header->end = undo_log->count ? header->end : sizeof *header;
    /* A log that is out of date would have a recovery undo what has been acknowledged. */
    if (!undo_log->is_broken && !write_header(undo_log)) {
        unlinkat(undo_log->area->logs, undo_log->name, 0);
        undo_log->is_broken = true;
    }
    if (!undo_log->count)
        (void)!ftruncate(undo_log->file, sizeof *header);
}

void undo_log_drop_newest(struct undo_log *undo_log, size_t count) {
    if (!count)
        return;
    undo_log->header.end = undo_log->items[undo_log->count - count]->position;
    free_entries(undo_log, undo_log->count - count, count);
    note_bounds(undo_log);
}

void undo_log_commit(struct undo_log *undo_log, uint64_t pending_check) {
    size_t count = 0;
    while (count < undo_log->count && undo_log->items[count]->pending_check < pending_check)
        count++;
    if (!count)
        return;
    free_entries(undo_log, 0, count);
    note_bounds(undo_log);
}

static bool read_names(const struct undo_log *undo_log, struct entry *entry) {
    uint64_t position = entry->position + sizeof entry->change;
    for (size_t i = 0; i < (entry->change.kind >= LINKED ? 2u : 1u); i++) {
        uint32_t size = entry->change.name_sizes[i];
        if (size >= PATH_MAX)
            return false;
        entry->names[i] = allocate(size + 1);
        if (!read_exactly(undo_log->file, entry->names[i], size, position) ||
            entry->names[i][0] != '/')
            return false;
        position += size;
    }
    return true;
}

static bool read_entries(struct undo_log *undo_log, uint64_t file_size) {
    const struct undo_log_header *header = &undo_log->header;
    uint64_t position = header->first;
    while (position < header->end && header->end <= file_size) {
        struct entry *entry = entry_new(WRITTEN, &(struct credentials){0});
        entry->position = position;
        append(undo_log, entry);
        if (!read_exactly(undo_log->file, &entry->change, sizeof entry->change, position) ||
            entry->change.kind >= CHANGE_KINDS || entry->change.saved_size > MAX_SIZE ||
            !read_names(undo_log, entry))
            return false;
        position = entry_saved_at(entry) + entry->change.saved_size;
    }
    return position == header->end;
}

/* Without both boot ids, the log's age decides: it can't be greater than the machine's uptime. */
static bool is_of_this_boot(const struct undo_log_header *header, const struct stat *status) {
    char boot[sizeof header->boot] = "";
    read_boot(boot);
    if (boot[0] && header->boot[0])
        return memcmp(header->boot, boot, sizeof boot) == 0;
    struct timespec now, uptime;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    time_t age = now.tv_sec - status->st_mtim.tv_sec;
    return age >= 0 && age <= uptime.tv_sec;
}

/* Returns the reason why the log can't be used, or NULL. */
static const char *read_log(struct undo_log *undo_log, const struct stat *status) {
    struct undo_log_header *header = &undo_log->header;
    if (!read_exactly(undo_log->file, header, sizeof *header, 0) ||
        memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return "it is damaged";
    header->program[sizeof header->program - 1] = '\0';
    if (header->version != UNDO_LOG_VERSION)
        return "a later version of asc has written it";
    /* A log is never synced, so after a restart it may list changes that had become final. */
    if (header->first != header->end && !is_of_this_boot(header, status))
        return "the machine has restarted since it was written";
    return read_entries(undo_log, (uint64_t)status->st_size) ? NULL : "it is damaged";
}

enum loading undo_log_load(struct undo_log *undo_log, const struct undo_area *area,
                           const char *name, struct failure *failure) {
    *undo_log = (struct undo_log){.area = area, .is_broken = true};
    snprintf(undo_log->name, sizeof undo_log->name, "%s", name);
    struct stat status;
    undo_log->file = open_regular(area->logs, undo_log->name, O_RDWR | O_NOFOLLOW, &status);
    /* A log that has no name any more has just been finished by someone else. */
    if (undo_log->file < 0 || flock(undo_log->file, LOCK_EX | LOCK_NB) < 0 ||
        fstat(undo_log->file, &status) < 0 || !status.st_nlink)
        return IN_USE;
    const char *fault = status.st_size ? read_log(undo_log, &status) : NULL;
    if (fault) {
        fail(failure, "%s", fault);
        return UNUSABLE;
    }
    undo_log->is_broken = false;
    return LOADED;
}
