/* Copies a flagged file to the quarantine, and then removes, truncates or zeroes it. */
#include "flagged.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "quarantine.h"
#include "report.h"

enum disposal { TAKEN_AWAY, CUT_SHORT, BLANKED, CHANGED_SINCE, IN_USE_ELSEWHERE, FORBIDDEN };

/*
 * Returns true if the file still has the scanned bytes from `start` on. A store through a mapping
 * need not change a file's times, so the bytes are compared if the file can be read.
 */
static bool still_holds(const struct file_state *state, const struct flagged_file *flagged_file,
                        uint64_t start) {
    const struct file_status *closed = &flagged_file->entry->change.before;
    SCOPED_FD file = reopen(state->fd, O_RDONLY);
    if (file < 0)
        return !state->is_disputed && have_same_content(&state->content, closed);
    return have_same_bytes(file, flagged_file->snapshot, start, closed->size);
}

/*
 * Writers of such a file can't be found: its owner's processes are hidden, and only an owner gets a
 * lease.
 */
static bool belongs_to_another_user(const struct file_status *file) {
    return geteuid() != 0 && file->user != geteuid();
}

/*
 * Unlinks the file. If it keeps a name, as with a hard link or a read-only directory, it is
 * emptied.
 */
static enum disposal take_away(const struct entry *entry, const struct file_state *state) {
    if (file_state_is_at(state, entry->directories[0], entry->names[0]))
        remove_name(entry, entry->directories[0], S_IFREG);
    struct file_status now;
    if (file_status_at(state->fd, "", &now) && !now.links)
        return TAKEN_AWAY;
    SCOPED_FD file = file_state_open_to_write(state, entry);
    return ftruncate(file, 0) == 0 ? TAKEN_AWAY : FORBIDDEN;
}

static enum disposal cut_short(const struct entry *entry, const struct file_state *state,
                               uint64_t size) {
    SCOPED_FD file = file_state_open_to_write(state, entry);
    return ftruncate(file, (off_t)size) == 0 ? CUT_SHORT : FORBIDDEN;
}

/* Unlike a truncation, a hole leaves alone whatever others append, before or after it is made. */
static enum disposal blank(const struct entry *entry, const struct file_state *state,
                           uint64_t start) {
    SCOPED_FD file = file_state_open_to_write(state, entry);
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                     (off_t)(entry->change.before.size - start)) == 0
               ? BLANKED
               : IN_USE_ELSEWHERE;
}

static enum disposal dispose_of(const struct flagged_file *flagged_file,
                                const struct file_state *state, struct writers *writers) {
    const struct entry *entry = flagged_file->entry;
    bool is_tail = flagged_file->written_range.extent == WROTE_TAIL;
    uint64_t start = is_tail ? flagged_file->written_range.start : 0;
    enum writer writer = writer_of(writers, state->fd);
    /* That writer may have written the flagged bytes, so its own scan must find them too. */
    if (writer == TRACED_WRITER)
        return IN_USE_ELSEWHERE;
    struct file_status now;
    if (flagged_file->written_range.extent == WROTE_AMONG_OTHERS ||
        !still_holds(state, flagged_file, start) || !file_status_at(state->fd, "", &now))
        return CHANGED_SINCE;
    bool is_shared = writer == OUTSIDE_WRITER || belongs_to_another_user(&now);
    if (!is_shared && now.size == entry->change.before.size)
        return start ? cut_short(entry, state, start) : take_away(entry, state);
    if (is_tail)
        return blank(entry, state, start);
    return is_shared ? IN_USE_ELSEWHERE : CHANGED_SINCE;
}

bool quarantine_flagged(const struct undo_area *area, const struct flagged_file *flagged_file,
                        const struct file_state *state, struct writers *writers,
                        struct failure *summary) {
    static const char *const reasons[] = {
        [CHANGED_SINCE] = "someone else has changed it",
        [IN_USE_ELSEWHERE] = "another process may still write to it",
        [FORBIDDEN] = "the program may not remove it",
    };
    if (flagged_file->written_range.extent == WROTE_NOTHING) {
        summary_add(summary, "left the file in its place, since the program has not written to it");
        return false;
    }
    struct quarantine flagged = {.area = area, .kind = "flagged"};
    SCOPED_FD copy =
        quarantine_add(&flagged, flagged_file->entry->names[0], flagged_file->snapshot);
    if (copy < 0) {
        summary_add(summary,
                    "left the file in its place, since the quarantine can't be written (%m)");
        quarantine_discard(&flagged);
        return false;
    }

    char directory[2 * PATH_MAX];
    snprintf(directory, sizeof directory, "%s/quarantine/%s", area->path, flagged.name);
    uint64_t added = flagged_file->entry->change.before.size - flagged_file->written_range.start;
    enum disposal disposal = dispose_of(flagged_file, state, writers);
    if (disposal == TAKEN_AWAY)
        summary_add(summary, "moved the file to %s", directory);
    else if (disposal == CUT_SHORT || disposal == BLANKED)
        summary_add(summary,
                    "copied the file to %s and %s the %" PRIu64 " bytes that the program added",
                    directory, disposal == BLANKED ? "zeroed" : "cut off", added);
    else
        summary_add(summary, "copied the file to %s and left it in its place, since %s", directory,
                    reasons[disposal]);
    return !reasons[disposal];
}
