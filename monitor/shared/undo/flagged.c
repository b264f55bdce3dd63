#include "flagged.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "quarantine.h"
#include "report.h"

enum disposal { TAKEN_AWAY, CUT_SHORT, BLANKED, CHANGED_SINCE, IN_USE_ELSEWHERE, FORBIDDEN };

/* A store through a mapping need not change a file's times, so the bytes decide where they can. */
static bool still_holds(const struct object *object, const struct suspect *suspect,
                        uint64_t start) {
    const struct sighting *closed = &suspect->entry->change.before;
    SCOPED_FD file = reopen(object->fd, O_RDONLY);
    if (file < 0)
        return !object->is_disputed && have_same_content(&object->content, closed);
    return have_same_bytes(file, suspect->snapshot, start, closed->size);
}

/* Its owner's processes are hidden from us, and only an owner gets a lease. */
static bool belongs_to_another_user(const struct sighting *file) {
    return geteuid() != 0 && file->user != geteuid();
}

/* A file that keeps a name, in a folder that the program can't write or elsewhere, is emptied. */
static enum disposal take_away(const struct entry *entry, const struct object *object) {
    if (object_is_at(object, entry->folders[0], entry->names[0]))
        remove_name(entry, entry->folders[0], S_IFREG);
    struct sighting now;
    if (sight(object->fd, "", &now) && !now.links)
        return TAKEN_AWAY;
    SCOPED_FD file = object_open_to_write(object, entry);
    return ftruncate(file, 0) == 0 ? TAKEN_AWAY : FORBIDDEN;
}

static enum disposal cut_short(const struct entry *entry, const struct object *object,
                               uint64_t size) {
    SCOPED_FD file = object_open_to_write(object, entry);
    return ftruncate(file, (off_t)size) == 0 ? CUT_SHORT : FORBIDDEN;
}

/* Unlike a truncation, a hole leaves alone whatever others append, before or after it is made. */
static enum disposal blank(const struct entry *entry, const struct object *object, uint64_t start) {
    SCOPED_FD file = object_open_to_write(object, entry);
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                     (off_t)(entry->change.before.size - start)) == 0
               ? BLANKED
               : IN_USE_ELSEWHERE;
}

static enum disposal dispose_of(const struct suspect *suspect, const struct object *object,
                                struct writers *writers) {
    const struct entry *entry = suspect->entry;
    bool is_tail = suspect->contribution.extent == WROTE_TAIL;
    uint64_t start = is_tail ? suspect->contribution.start : 0;
    enum writer writer = writer_of(writers, object->fd);
    /* It may be the one that wrote the flagged bytes, so its own scan must find them too. */
    if (writer == TRACED_WRITER)
        return IN_USE_ELSEWHERE;
    struct sighting now;
    if (suspect->contribution.extent == WROTE_AMONG_OTHERS ||
        !still_holds(object, suspect, start) || !sight(object->fd, "", &now))
        return CHANGED_SINCE;
    bool is_shared = writer == OUTSIDE_WRITER || belongs_to_another_user(&now);
    if (!is_shared && now.size == entry->change.before.size)
        return start ? cut_short(entry, object, start) : take_away(entry, object);
    if (is_tail)
        return blank(entry, object, start);
    return is_shared ? IN_USE_ELSEWHERE : CHANGED_SINCE;
}

bool quarantine_flagged(const struct home *home, const struct suspect *suspect,
                        const struct object *object, struct writers *writers,
                        struct failure *account) {
    static const char *const reasons[] = {
        [CHANGED_SINCE] = "someone else has changed it",
        [IN_USE_ELSEWHERE] = "another process may still write to it",
        [FORBIDDEN] = "the program may not remove it",
    };
    if (suspect->contribution.extent == WROTE_NOTHING) {
        tell(account, "left the file in its place, since the program has not written to it");
        return false;
    }
    struct quarantine flagged = {.home = home, .kind = "flagged"};
    SCOPED_FD copy = quarantine_add(&flagged, suspect->entry->names[0], suspect->snapshot);
    if (copy < 0) {
        tell(account, "left the file in its place, since the quarantine can't be written (%m)");
        quarantine_discard(&flagged);
        return false;
    }

    char folder[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s/quarantine/%s", home->path, flagged.name);
    uint64_t added = suspect->entry->change.before.size - suspect->contribution.start;
    enum disposal disposal = dispose_of(suspect, object, writers);
    if (disposal == TAKEN_AWAY)
        tell(account, "moved the file to %s", folder);
    else if (disposal == CUT_SHORT || disposal == BLANKED)
        tell(account, "copied the file to %s and %s the %" PRIu64 " bytes that the program added",
             folder, disposal == BLANKED ? "zeroed" : "cut off", added);
    else
        tell(account, "copied the file to %s and left it in its place, since %s", folder,
             reasons[disposal]);
    return !reasons[disposal];
}
