/* Whatever touches the program's files acts as the program. Only the quarantine is ours. */
#include "rollback.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "objects.h"

enum outcome {
    UNDONE,
    LEFT,  /* someone else has built on it, or the program's rights don't suffice */
    STUCK, /* nothing could be written */
};

struct rollback {
    struct journal *journal;
    struct object *objects;
    bool has_copies;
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

static bool copy_whole(int to, int from) {
    struct sighting source;
    return sight(from, "", &source) && copy_file(to, from, source.size);
}

static bool put_current_bytes(const struct object *object, int file) {
    SCOPED_FD source = reopen(object->fd, O_RDONLY);
    return source >= 0 && copy_whole(file, source);
}

/* Only an owner may. */
static void try_to_set_time(int file, int64_t time) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time / 1000000000, time % 1000000000}};
    futimens(file, times);
}

/* Returns the copy, or -1. Of a file that has gone or can't be read, it holds only saved bytes. */
static int keep_copy(struct rollback *rollback, const struct object *object, const char *kind,
                     const char *path) {
    char folder[PATH_MAX];
    int copy = home_make_copy(rollback->journal->home, kind, path, folder);
    if (copy >= 0 && !put_current_bytes(object, copy) && is_out_of_room())
        close_descriptor(&copy);
    rollback->has_copies |= copy >= 0;
    return copy;
}

static enum outcome undo_in_copy(struct rollback *rollback, const struct entry *entry,
                                 struct object *object) {
    object->is_disputed = true;
    if (object->copy < 0)
        object->copy = keep_copy(rollback, object, "earlier", entry->names[0]);
    return object->copy >= 0 && put_saved_bytes(rollback, entry, object->copy) ? LEFT : STUCK;
}

static int open_to_write(const struct entry *entry, const struct object *object) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting ? reopen(object->fd, O_WRONLY) : -1;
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
    if (has_changed(object, change) || has_been_taken(object, entry))
        return undo_in_copy(rollback, entry, object);
    SCOPED_FD file = open_to_write(entry, object);
    if (file < 0)
        return undo_in_copy(rollback, entry, object);
    /* Nobody saw this call return, so what has changed may be someone else's work. */
    if (!change->is_settled && !have_same_content(&object->content, &change->before)) {
        SCOPED_FD copy = keep_copy(rollback, object, "later", entry->names[0]);
        if (copy < 0)
            return STUCK;
    }
    ACT_AS(is_acting, &change->actor);
    if (!is_acting || !put_saved_bytes(rollback, entry, file))
        return STUCK;
    try_to_set_time(file, change->before.modified);
    object->content = change->before;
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
    return is_acting &&
                   chmod(link_to_descriptor(object->fd).path, change->before.mode & ALLPERMS) == 0
               ? UNDONE
               : LEFT;
}

static bool remove_name(const struct entry *entry, int folder, mode_t mode) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting &&
           unlinkat(folder, last_name(entry->names[0]), S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0;
}

static enum outcome undo_naming(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    SCOPED_FD folder = folder_of(entry, 0);
    struct sighting now;
    if (!sight(folder, last_name(entry->names[0]), &now))
        return change->is_settled ? LEFT : UNDONE;
    bool is_ours;
    if (change->kind == CREATED && !change->is_settled) {
        is_ours = now.user == change->actor.user && (S_ISDIR(now.mode) || !now.size);
    } else {
        const struct object *object = object_of(&rollback->objects, entry, entry->names[0]);
        bool is_as_made = change->kind == LINKED ? now.links > 1 : !has_changed(object, change);
        is_ours = is_as_made && object_is_at(object, folder, entry->names[0]);
    }
    return is_ours && remove_name(entry, folder, now.mode) ? UNDONE : LEFT;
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
    return true;
}

static bool name_again(const struct rollback *rollback, const struct entry *entry,
                       struct object *object, int folder) {
    ACT_AS(is_acting, &entry->change.actor);
    return is_acting && (linkat(AT_FDCWD, link_to_descriptor(object->fd).path, folder,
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

/* A file that keeps a name, in a folder that the program can't write or elsewhere, is emptied. */
static bool take_away(struct rollback *rollback, const struct entry *entry) {
    const struct object *object = object_of(&rollback->objects, entry, "");
    if (object->is_disputed || !have_same_content(&object->content, &entry->change.before))
        return false;
    if (object_is_at(object, entry->folders[0], entry->names[0]))
        remove_name(entry, entry->folders[0], S_IFREG);
    struct sighting now;
    if (sight(object->fd, "", &now) && !now.links)
        return true;
    SCOPED_FD file = open_to_write(entry, object);
    return ftruncate(file, 0) == 0;
}

__attribute__((format(printf, 2, 3))) static void tell(struct failure *account, const char *format,
                                                       ...) {
    char *text = account->message;
    size_t length = strlen(text);
    if (length && length + sizeof ", " < sizeof account->message)
        length = (size_t)(stpcpy(text + length, ", ") - text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof account->message - length, format, arguments);
    va_end(arguments);
}

static void quarantine(struct rollback *rollback, const struct suspect *suspect,
                       struct failure *account) {
    char folder[PATH_MAX];
    SCOPED_FD copy =
        home_make_copy(rollback->journal->home, "flagged", suspect->entry->names[0], folder);
    if (copy < 0 || !copy_whole(copy, suspect->snapshot) || fsync(copy) < 0) {
        tell(account, "left the file in its place, since the quarantine can't be written (%m)");
        (void)!ftruncate(copy, 0);
    } else if (take_away(rollback, suspect->entry)) {
        tell(account, "moved the file to %s", folder);
    } else {
        tell(account,
             "copied the file to %s and left it in its place, since someone else has changed it or "
             "the program may not",
             folder);
    }
}

void roll_back(struct journal *journal, const struct suspect *suspect, struct failure *account) {
    struct rollback rollback = {.journal = journal};
    size_t counts[STUCK + 1] = {0};
    while (journal->count && !counts[STUCK]) {
        const struct entry *entry = journal->entries[journal->count - 1];
        counts[undo[entry->change.kind](&rollback, entry)]++;
        /* At once, so that a recovery goes on from here. */
        journal_drop_newest(journal, !counts[STUCK]);
    }
    account->message[0] = '\0';
    if (counts[UNDONE])
        tell(account, "undid %zu change%s", counts[UNDONE], counts[UNDONE] == 1 ? "" : "s");
    if (counts[LEFT])
        tell(account, "left %zu change%s where someone else has been at work", counts[LEFT],
             counts[LEFT] == 1 ? "" : "s");
    if (rollback.has_copies)
        tell(account, "kept the other versions in %s/quarantine", journal->home->path);
    if (counts[STUCK])
        tell(account, "has %zu more for `asc recover` once the disk has room", journal->count);
    if (suspect)
        quarantine(&rollback, suspect, account);
    objects_free(&rollback.objects);
}
