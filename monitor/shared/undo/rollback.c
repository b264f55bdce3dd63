/* Whatever touches the program's files acts as the program. Only the quarantine is ours. */
#include "rollback.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "quarantine.h"
#include "report.h"

enum outcome {
    UNDONE,
    LEFT,  /* someone else has built on it, or the program's rights don't suffice */
    STUCK, /* it, or the copy that must come first, could not be written */
};

struct rollback {
    struct journal *journal;
    struct object *objects;
    struct writers writers;
    struct quarantine later;   /* files as they were found, and the list of changes */
    struct quarantine earlier; /* files that stay, as they would be with their changes undone */
    int list;
    off_t list_end;
};

static bool is_out_of_room(void) {
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
}

static bool put_saved_bytes(const struct rollback *rollback, const struct entry *entry, int file) {
    const struct change *change = &entry->change;
    return ftruncate(file, (off_t)change->before.size) == 0 &&
           copy_bytes(file, change->offset, rollback->journal->file, entry_saved_at(entry),
                      change->saved_size);
}

static bool put_current_bytes(const struct object *object, int file) {
    SCOPED_FD source = reopen(object->fd, O_RDONLY);
    struct sighting now;
    return sight(source, "", &now) && copy_file(file, source, now.size);
}

/* Only an owner may. */
static void try_to_set_time(int file, int64_t time) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time / 1000000000, time % 1000000000}};
    futimens(file, times);
}

/* The copy of a file that has gone or can't be read holds only the saved bytes. */
static enum outcome undo_in_copy(struct rollback *rollback, const struct entry *entry,
                                 struct object *object) {
    object->is_disputed = true;
    if (object->copy < 0) {
        SCOPED_FD source = reopen(object->fd, O_RDONLY);
        object->copy = quarantine_add(&rollback->earlier, entry->names[0], source);
    }
    return object->copy >= 0 && put_saved_bytes(rollback, entry, object->copy) ? LEFT : STUCK;
}

static bool is_in_use(struct rollback *rollback, const struct object *object) {
    struct sighting now;
    return is_mapped_by_another(&rollback->writers, object->fd) || !sight(object->fd, "", &now) ||
           !have_same_content(&now, &object->seen);
}

/*
 * Comes before each step that destroys a file's bytes, and returns UNDONE if that step may follow.
 * The copy is needed even if the file looks untouched: a store through a mapping may leave no sign.
 */
static enum outcome preserve(struct rollback *rollback, struct object *object, const char *path) {
    if (is_in_use(rollback, object))
        return LEFT;
    if (object->is_kept || !object->seen.size)
        return UNDONE;
    SCOPED_FD source = reopen(object->fd, O_RDONLY);
    if (source < 0)
        return LEFT;
    SCOPED_FD copy = quarantine_add(&rollback->later, path, source);
    if (copy < 0)
        return STUCK;
    object->is_kept = true;
    /* The copy has taken time. */
    return is_in_use(rollback, object) ? LEFT : UNDONE;
}

static bool has_changed(const struct object *object, const struct change *change) {
    return object->is_disputed || (change->is_settled && S_ISREG(change->after.mode) &&
                                   !have_same_content(&object->content, &change->after));
}

/* Whoever has taken it relies on what it holds. */
static bool has_been_taken(const struct object *object, const struct entry *entry) {
    SCOPED_FD folder = folder_of(entry, 0);
    return entry->change.before.links && !object_is_at(object, folder, entry->names[0]);
}

static enum outcome undo_writing(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    struct object *object = object_of(&rollback->objects, entry, entry->names[0]);
    /* A file without a name has gone with its process. */
    if (!change->before.links && entry->file < 0)
        return UNDONE;
    enum outcome outcome = has_changed(object, change) || has_been_taken(object, entry)
                               ? LEFT
                               : preserve(rollback, object, entry->names[0]);
    if (outcome == STUCK)
        return STUCK;
    SCOPED_FD file = outcome == LEFT ? -1 : object_open_to_write(object, entry);
    if (file < 0)
        return undo_in_copy(rollback, entry, object);
    ACT_AS(is_acting, &change->actor);
    if (!is_acting || !put_saved_bytes(rollback, entry, file))
        return STUCK;
    try_to_set_time(file, change->before.modified);
    object->content = change->before;
    sight(file, "", &object->seen);
    return UNDONE;
}

static enum outcome undo_mode(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    const struct object *object = object_of(&rollback->objects, entry, entry->names[0]);
    struct sighting now;
    if (!sight(object->fd, "", &now))
        return change->before.links ? LEFT : UNDONE;
    if (change->is_settled && now.mode != change->after.mode)
        return LEFT;
    ACT_AS(is_acting, &change->actor);
    return is_acting && chmod(proc_fd_path(PROC_SELF, object->fd).path,
                              change->before.mode & ALLPERMS) == 0
               ? UNDONE
               : LEFT;
}

/* Nobody saw the call return, so all that we know is what it would have made. */
static bool looks_just_made(struct rollback *rollback, const struct entry *entry, int folder) {
    SCOPED_FD file = openat(folder, last_name(entry->names[0]), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct sighting now;
    return sight(file, "", &now) && now.user == entry->change.actor.user &&
           (S_ISDIR(now.mode) ||
            (S_ISREG(now.mode) && !now.size && writer_of(&rollback->writers, file) <= OWN_WRITER));
}

/* Returns UNDONE if the name may go. A link must not be the file's last, and a folder is empty. */
static enum outcome prepare_removal(struct rollback *rollback, const struct entry *entry,
                                    int folder, const struct sighting *now) {
    const struct change *change = &entry->change;
    if (change->kind == CREATED && !change->is_settled)
        return looks_just_made(rollback, entry, folder) ? UNDONE : LEFT;
    struct object *object = object_of(&rollback->objects, entry, entry->names[0]);
    if (!object_is_at(object, folder, entry->names[0]))
        return LEFT;
    if (change->kind == LINKED)
        return now->links > 1 ? UNDONE : LEFT;
    if (has_changed(object, change))
        return LEFT;
    if (S_ISDIR(now->mode))
        return UNDONE;
    enum outcome outcome = preserve(rollback, object, entry->names[0]);
    return outcome == UNDONE && writer_of(&rollback->writers, object->fd) > OWN_WRITER ? LEFT
                                                                                       : outcome;
}

static enum outcome undo_naming(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD folder = folder_of(entry, 0);
    struct sighting now;
    if (!sight(folder, last_name(entry->names[0]), &now))
        return entry->change.is_settled ? LEFT : UNDONE;
    enum outcome outcome = prepare_removal(rollback, entry, folder, &now);
    return outcome == UNDONE && !remove_name(entry, folder, now.mode) ? LEFT : outcome;
}

/* The kernel gives no name to a file that has lost its last, so a copy takes its place. */
static bool make_again(const struct rollback *rollback, const struct entry *entry,
                       struct object *object, int folder) {
    const struct sighting *was = &entry->change.before;
    const char *name = last_name(entry->names[0]);
    SCOPED_FD file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    /* The file itself also has what others have written to it since. */
    if (!put_current_bytes(object, file)) {
        object->content = *was;
        if (!put_saved_bytes(rollback, entry, file))
            return unlinkat(folder, name, 0), errno = ENOSPC, false;
    }
    (void)!fchown(file, was->user, was->group);
    fchmod(file, was->mode & ALLPERMS);
    try_to_set_time(file, object->content.modified);
    close_descriptor(&object->fd);
    object->fd = reopen(file, O_PATH);
    sight(file, "", &object->seen);
    return true;
}

static bool name_again(const struct rollback *rollback, const struct entry *entry,
                       struct object *object, int folder) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting && (linkat(AT_FDCWD, proc_fd_path(PROC_SELF, object->fd).path, folder,
                                last_name(entry->names[0]), AT_SYMLINK_FOLLOW) == 0 ||
                         make_again(rollback, entry, object, folder));
}

/* If it had one name, its inode's number may have gone to a new file of that name since. */
static struct object *find_removed(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    struct object *object =
        object_of(&rollback->objects, entry, change->is_settled ? "" : entry->names[0]);
    for (size_t i = 0; object->fd < 0 && change->before.links > 1 && i < rollback->journal->count;
         i++) {
        char *const *names = rollback->journal->entries[i]->names;
        object_of(&rollback->objects, entry, names[0]);
        object_of(&rollback->objects, entry, names[1] ? names[1] : "");
    }
    return object;
}

static enum outcome undo_removal(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD folder = folder_of(entry, 0);
    struct object *object = find_removed(rollback, entry);
    if (object_is_at(object, folder, entry->names[0]) ||
        name_again(rollback, entry, object, folder))
        return UNDONE;
    return is_out_of_room() ? STUCK : undo_in_copy(rollback, entry, object);
}

static enum outcome undo_move(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD from = folder_of(entry, 0);
    SCOPED_FD to = folder_of(entry, 1);
    struct object *object = object_of(&rollback->objects, entry, entry->names[1]);
    if (!object_is_at(object, to, entry->names[1]))
        return entry->change.is_settled ? LEFT : UNDONE;
    if ((object->is_disputed = has_changed(object, &entry->change)))
        return LEFT;
    ACT_AS(is_acting, &entry->change.actor);
    if (is_acting && renameat2(to, last_name(entry->names[1]), from, last_name(entry->names[0]),
                               RENAME_NOREPLACE) == 0)
        return UNDONE;
    return is_acting && is_out_of_room() ? STUCK : LEFT;
}

static enum outcome (*const undo[CHANGE_KINDS])(struct rollback *, const struct entry *) = {
    [WRITTEN] = undo_writing, [MODE_SET] = undo_mode,   [CREATED] = undo_naming,
    [LINKED] = undo_naming,   [REMOVED] = undo_removal, [MOVED] = undo_move,
};

/* The change is listed first, since the list is all that remains of a name or a mode. */
static enum outcome list_and_undo(struct rollback *rollback, const struct entry *entry) {
    if (rollback->list < 0)
        rollback->list = quarantine_add(&rollback->later, CHANGE_LIST_NAME, -1);
    if (rollback->list < 0)
        return STUCK;
    off_t start = rollback->list_end, end = list_change(rollback->list, start, entry, "undone");
    enum outcome outcome = end < 0 ? STUCK : undo[entry->change.kind](rollback, entry);
    if (outcome == LEFT)
        end = list_change(rollback->list, start, entry, "left");
    if (outcome != STUCK && end >= 0)
        rollback->list_end = end;
    return outcome;
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static void undo_all(struct rollback *rollback, struct failure *account) {
    struct journal *journal = rollback->journal;
    size_t counts[STUCK + 1] = {0};
    int cause = 0;
    while (journal->count && !counts[STUCK]) {
        counts[list_and_undo(rollback, journal->entries[journal->count - 1])]++;
        cause = errno;
        /* At once, so that a recovery goes on from here. */
        journal_drop_newest(journal, !counts[STUCK]);
    }
    (void)!ftruncate(rollback->list, rollback->list_end);
    /* Each start tries a stuck log again, and must not fill the quarantine with empty folders. */
    if (!counts[LEFT])
        quarantine_discard(&rollback->earlier);
    if (!counts[LEFT] && !counts[UNDONE] && !(rollback->objects && rollback->objects->is_kept))
        quarantine_discard(&rollback->later);

    if (counts[UNDONE])
        tell(account, "undid %zu change%s", counts[UNDONE], plural(counts[UNDONE]));
    if (counts[LEFT])
        tell(account, "left %zu change%s where someone else has been at work", counts[LEFT],
             plural(counts[LEFT]));
    if (rollback->later.name[0])
        tell(account, "kept a list and copies in %s/quarantine/%s%s%s", journal->home->path,
             rollback->later.name, rollback->earlier.name[0] ? " and " : "",
             rollback->earlier.name);
    if (counts[STUCK])
        tell(account, "could not copy and undo %zu change%s (%s)%s", journal->count,
             plural(journal->count), strerror(cause),
             journal->is_broken ? "" : ", which `asc recover` will do once the disk has room");
}

bool roll_back(struct journal *journal, int tid, const struct suspect *suspect,
               struct failure *account) {
    struct rollback rollback = {
        .journal = journal,
        .writers.tid = tid,
        .later = {.home = journal->home, .kind = "later"},
        .earlier = {.home = journal->home, .kind = "earlier"},
        .list = -1,
    };
    account->message[0] = '\0';
    undo_all(&rollback, account);
    bool is_cleared =
        suspect &&
        quarantine_flagged(journal->home, suspect, object_of(&rollback.objects, suspect->entry, ""),
                           &rollback.writers, account);
    close_descriptor(&rollback.list);
    writers_free(&rollback.writers);
    objects_free(&rollback.objects);
    return is_cleared;
}
