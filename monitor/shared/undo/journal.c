#include "journal.h"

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
#define MAX_ENTRIES 1024 /* of all logs */
#define DESCRIPTORS_TO_AN_ENTRY 3

static size_t entries_in_all;

struct entry *entry_new(enum change_kind kind, const struct credentials *actor) {
    struct entry *entry = allocate(sizeof *entry);
    *entry = (struct entry){{.kind = kind, .actor = *actor}, .file = -1, .folders = {-1, -1}};
    return entry;
}

void entry_free(struct entry **entry) {
    if (!*entry)
        return;
    close_descriptor(&(*entry)->file);
    for (size_t i = 0; i < ASC_COUNT((*entry)->names); i++) {
        close_descriptor(&(*entry)->folders[i]);
        free((*entry)->names[i]);
    }
    free(*entry);
}

uint64_t entry_saved_at(const struct entry *entry) {
    const uint32_t *sizes = entry->change.name_sizes;
    return entry->position + sizeof entry->change + sizes[0] + sizes[1];
}

/* Leaves it empty where /proc/sys is hidden, as under ProcSubset=pid. */
static void read_boot(char boot[sizeof(struct journal_header){0}.boot]) {
    SCOPED_FD file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    (void)!read(file, boot, sizeof(struct journal_header){0}.boot - 1);
}

void journal_init(struct journal *journal, const struct home *home, int pid, const char *program) {
    *journal = (struct journal){.home = home, .file = -1};
    struct journal_header *header = &journal->header;
    *header = (struct journal_header){MAGIC, JOURNAL_VERSION, (uint32_t)pid, sizeof *header,
                                      .end = sizeof *header};
    snprintf(header->program, sizeof header->program, "%s", program);
}

static void free_entries(struct journal *journal, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++)
        entry_free(&journal->entries[i]);
    journal->count -= count, entries_in_all -= count;
    if (journal->count > first)
        memmove(journal->entries + first, journal->entries + first + count,
                (journal->count - first) * sizeof *journal->entries);
}

void journal_close(struct journal *journal) {
    if (journal->file >= 0 && !journal->count && !journal->is_broken)
        unlinkat(journal->home->logs, journal->name, 0);
    close_descriptor(&journal->file);
    free_entries(journal, 0, journal->count);
    free(journal->entries);
    journal->entries = NULL;
}

bool journal_has_room(const struct journal *journal, uint64_t saved_size) {
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t end = journal->header.end + sizeof(struct change) + 2 * PATH_MAX + saved_size;
    /* Half of the descriptors are left for all else. */
    return entries_in_all < MAX_ENTRIES &&
           entries_in_all < limit.rlim_cur / 2 / DESCRIPTORS_TO_AN_ENTRY &&
           saved_size <= MAX_SIZE && end <= MAX_SIZE && end <= largest_file_size();
}

static bool write_header(const struct journal *journal) {
    return write_exactly(journal->file, &journal->header, sizeof journal->header, 0);
}

static bool create(struct journal *journal) {
    read_boot(journal->header.boot);
    /* Until we have its lock, a recovery may take it for a leftover and remove it. */
    for (struct stat status = {0}; !status.st_nlink;) {
        close_descriptor(&journal->file);
        snprintf(journal->name, sizeof journal->name, "%u-%08x", journal->header.pid,
                 randombytes_random());
        journal->file =
            openat(journal->home->logs, journal->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (journal->file < 0 || flock(journal->file, LOCK_EX) < 0 ||
            fstat(journal->file, &status) < 0)
            return false;
    }
    return write_header(journal);
}

static void append(struct journal *journal, struct entry *entry) {
    journal->entries = resize(journal->entries, journal->count + 1, sizeof entry);
    journal->entries[journal->count++] = entry;
    entries_in_all++;
}

static bool write_entry(struct journal *journal, struct entry *entry, int source) {
    static char record[sizeof entry->change + 2 * PATH_MAX];
    struct change *change = &entry->change;
    char *end = record + sizeof *change;
    for (size_t i = 0; i < ASC_COUNT(entry->names) && entry->names[i]; i++) {
        change->name_sizes[i] = (uint32_t)strnlen(entry->names[i], PATH_MAX);
        end = mempcpy(end, entry->names[i], change->name_sizes[i]);
    }
    memcpy(record, change, sizeof *change);
    return write_exactly(journal->file, record, (size_t)(end - record), entry->position) &&
           copy_bytes(journal->file, entry_saved_at(entry), source, change->offset,
                      change->saved_size);
}

bool journal_add(struct journal *journal, struct entry *entry, int source) {
    entry->position = journal->header.end;
    errno = EIO;
    if (!journal->is_broken && (journal->file >= 0 || create(journal)) &&
        write_entry(journal, entry, source)) {
        journal->header.end = entry_saved_at(entry) + entry->change.saved_size;
        if (write_header(journal))
            return append(journal, entry), true;
    }
    int cause = errno;
    journal->header.end = entry->position;
    (void)!ftruncate(journal->file, (off_t)journal->header.end);
    entry_free(&entry);
    errno = cause;
    return false;
}

/* If this write fails, a recovery merely keeps a copy more. */
void journal_settle(struct journal *journal, struct entry *entry) {
    entry->change.is_settled = true;
    write_exactly(journal->file, &entry->change, sizeof entry->change, entry->position);
}

static void note_bounds(struct journal *journal) {
    struct journal_header *header = &journal->header;
    header->first = journal->count ? journal->entries[0]->position : sizeof *header;
    header->end = journal->count ? header->end : sizeof *header;
    /* A log that is out of date would have a recovery undo what has been acknowledged. */
    if (!journal->is_broken && !write_header(journal)) {
        unlinkat(journal->home->logs, journal->name, 0);
        journal->is_broken = true;
    }
    if (!journal->count)
        (void)!ftruncate(journal->file, sizeof *header);
}

void journal_drop_newest(struct journal *journal, size_t count) {
    if (!count)
        return;
    journal->header.end = journal->entries[journal->count - count]->position;
    free_entries(journal, journal->count - count, count);
    note_bounds(journal);
}

void journal_commit(struct journal *journal, uint64_t pending_check) {
    size_t count = 0;
    while (count < journal->count && journal->entries[count]->pending_check < pending_check)
        count++;
    if (!count)
        return;
    free_entries(journal, 0, count);
    note_bounds(journal);
}

static bool read_names(const struct journal *journal, struct entry *entry) {
    uint64_t position = entry->position + sizeof entry->change;
    for (size_t i = 0; i < (entry->change.kind >= LINKED ? 2u : 1u); i++) {
        uint32_t size = entry->change.name_sizes[i];
        if (size >= PATH_MAX ||
            !read_exactly(journal->file, entry->names[i] = allocate(size + 1), size, position) ||
            entry->names[i][0] != '/')
            return false;
        position += size;
    }
    return true;
}

static bool read_entries(struct journal *journal, uint64_t file_size) {
    const struct journal_header *header = &journal->header;
    uint64_t position = header->first;
    while (position < header->end && header->end <= file_size) {
        struct entry *entry = entry_new(WRITTEN, &(struct credentials){0});
        entry->position = position;
        append(journal, entry);
        if (!read_exactly(journal->file, &entry->change, sizeof entry->change, position) ||
            entry->change.kind >= CHANGE_KINDS || entry->change.saved_size > MAX_SIZE ||
            !read_names(journal, entry))
            return false;
        position = entry_saved_at(entry) + entry->change.saved_size;
    }
    return position == header->end;
}

/* Without both boot ids, the log's age decides: it can't be greater than the machine's uptime. */
static bool is_of_this_boot(const struct journal_header *header, const struct stat *status) {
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

static const char *read_log(struct journal *journal, const struct stat *status) {
    struct journal_header *header = &journal->header;
    if (!read_exactly(journal->file, header, sizeof *header, 0) ||
        memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return "it is damaged";
    header->program[sizeof header->program - 1] = '\0';
    if (header->version != JOURNAL_VERSION)
        return "a later version of asc has written it";
    /* It is never synced, so it may list changes that had become final. */
    if (header->first != header->end && !is_of_this_boot(header, status))
        return "the machine has restarted since it was written";
    return read_entries(journal, (uint64_t)status->st_size) ? NULL : "it is damaged";
}

enum loading journal_load(struct journal *journal, const struct home *home, const char *name,
                          struct failure *failure) {
    *journal = (struct journal){.home = home, .is_broken = true};
    snprintf(journal->name, sizeof journal->name, "%s", name);
    struct stat status;
    journal->file = open_regular(home->logs, journal->name, O_RDWR | O_NOFOLLOW, &status);
    /* One without a name has just been finished. */
    if (journal->file < 0 || flock(journal->file, LOCK_EX | LOCK_NB) < 0 ||
        fstat(journal->file, &status) < 0 || !status.st_nlink)
        return IN_USE;
    const char *fault = status.st_size ? read_log(journal, &status) : NULL;
    if (fault)
        return fail(failure, "%s", fault), UNUSABLE;
    journal->is_broken = false;
    return LOADED;
}
