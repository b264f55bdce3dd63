/*
 * Undoes each kind of change. All that touches the program's files uses the program's credentials,
 * and only the quarantine is written with the tracer's.
 */
#include "rollback.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "quarantine.h"
#include "report.h"

enum outcome {
    UNDONE,
    LEFT,  /* Someone else has built on the change, or the program's rights don't suffice. */
    STUCK, /* The undo, or the copy that must precede it, could not be written. */
};

struct rollback {
    struct undo_log *undo_log;
    struct list file_states;
    struct writers writers;
    /* This gets the files as they were found, and the list of changes. */
    struct quarantine later;
    /* This gets the files that must stay, as they would be with their changes undone. */
    struct quarantine earlier;
    int list;
    off_t list_end;
};

static bool is_out_of_room(void) {
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
}

static bool put_saved_bytes(const struct rollback *rollback, const struct entry *entry, int file) {
    const struct change *change = &entry->change;
    return ftruncate(file, (off_t)change->before.size) == 0 &&
           copy_bytes(file, change->offset, rollback->undo_log->file, entry_saved_at(entry),
                      change->saved_size);
}

static bool put_current_bytes(const struct file_state *state, int file) {
    SCOPED_FD source = reopen(state->fd, O_RDONLY);
    struct file_status now;
    return file_status_at(source, "", &now) && copy_file(file, source, now.size);
}

/* Only the file's owner may set its time, so a failure is ignored. */
static void try_to_set_time(int file, int64_t time) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {.tv_sec = time / 1000000000, .tv_nsec = time % 1000000000}};
    futimens(file, times);
}

/*
 * Leaves the file alone, and undoes the change in a copy in the quarantine. If the file has gone or
 * can't be read, the copy holds only the saved bytes.
 */
static enum outcome undo_in_copy(struct rollback *rollback, const struct entry *entry,
                                 struct file_state *state) {
    state->is_disputed = true;
    if (state->copy < 0) {
        SCOPED_FD source = reopen(state->fd, O_RDONLY);
        state->copy = quarantine_add(&rollback->earlier, entry->names[0], source);
    }
    return state->copy >= 0 && put_saved_bytes(rollback, entry, state->copy) ? LEFT : STUCK;
}

static bool is_in_use(struct rollback *rollback, const struct file_state *state) {
    struct file_status now;
    return is_mapped_by_another(&rollback->writers, state->fd) ||
           !file_status_at(state->fd, "", &now) || !have_same_content(&now, &state->seen);
}

/*
 * Copies a file to the quarantine before a step that destroys its bytes. Returns UNDONE if that
 * step may follow. The copy is needed even if the file looks untouched, since a store through a
 * mapping may leave no sign.
 */
static enum outcome preserve(struct rollback *rollback, struct file_state *state,
                             const char *path) {
    if (is_in_use(rollback, state))
        return LEFT;
    if (state->is_kept || !state->seen.size)
        return UNDONE;
    SCOPED_FD source = reopen(state->fd, O_RDONLY);
    if (source < 0)
        return LEFT;
    SCOPED_FD copy = quarantine_add(&rollback->later, path, source);
    if (copy < 0)
        return STUCK;
    state->is_kept = true;
    /* Someone may have started to use the file while it was being copied. */
    return is_in_use(rollback, state) ? LEFT : UNDONE;
}

static bool has_changed(const struct file_state *state, const struct change *change) {
    return state->is_disputed || (change->is_complete && S_ISREG(change->after.mode) &&
                                  !have_same_content(&state->content, &change->after));
}

/* Returns true if someone has moved or removed the file, and so may rely on what it holds. */
static bool has_been_taken(const struct file_state *state, const struct entry *entry) {
    SCOPED_FD directory = directory_of(entry, 0);
    return entry->change.before.links && !file_state_is_at(state, directory, entry->names[0]);
}

static enum outcome undo_writing(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    struct file_state *state = file_state_of(&rollback->file_states, entry, entry->names[0]);
    /* A file without a name has gone with its process. */
    if (!change->before.links && entry->file < 0)
        return UNDONE;
    enum outcome outcome = has_changed(state, change) || has_been_taken(state, entry)
                               ? LEFT
                               : preserve(rollback, state, entry->names[0]);
    if (outcome == STUCK)
        return STUCK;
    SCOPED_FD file = outcome == LEFT ? -1 : file_state_open_to_write(state, entry);
    if (file < 0)
        return undo_in_copy(rollback, entry, state);
    ACT_AS(is_acting, &change->credentials);
    if (!is_acting || !put_saved_bytes(rollback, entry, file))
        return STUCK;
    try_to_set_time(file, change->before.modified);
    state->content = change->before;
    file_status_at(file, "", &state->seen);
    return UNDONE;
}

static enum outcome undo_mode(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    const struct file_state *state = file_state_of(&rollback->file_states, entry, entry->names[0]);
    struct file_status now;
    if (!file_status_at(state->fd, "", &now))
        return change->before.links ? LEFT : UNDONE;
    if (change->is_complete && now.mode != change->after.mode)
        return LEFT;
    ACT_AS(is_acting, &change->credentials);
    return is_acting && chmod(proc_fd_path(PROC_SELF, state->fd).path,
                              change->before.mode & ALLPERMS) == 0
               ? UNDONE
               : LEFT;
}

/*
 * The tracer never saw this creation return, so it only removes a file or directory that looks as
 * the call would have made it.
 */
static bool looks_just_made(struct rollback *rollback, const struct entry *entry, int directory) {
    SCOPED_FD file = openat(directory, last_name(entry->names[0]), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct file_status now;
    return file_status_at(file, "", &now) && now.user == entry->change.credentials.user &&
           (S_ISDIR(now.mode) ||
            (S_ISREG(now.mode) && !now.size && writer_of(&rollback->writers, file) <= OWN_WRITER));
}

/*
 * Returns UNDONE if the name may be removed. A link must not be the file's last. A directory needs
 * no copy, since only an empty one can be removed.
 */
static enum outcome prepare_removal(struct rollback *rollback, const struct entry *entry,
                                    int directory, const struct file_status *now) {
    const struct change *change = &entry->change;
    if (change->kind == CREATED && !change->is_complete)
        return looks_just_made(rollback, entry, directory) ? UNDONE : LEFT;
    struct file_state *state = file_state_of(&rollback->file_states, entry, entry->names[0]);
    if (!file_state_is_at(state, directory, entry->names[0]))
        return LEFT;
    if (change->kind == LINKED)
        return now->links > 1 ? UNDONE : LEFT;
    if (has_changed(state, change))
        return LEFT;
    if (S_ISDIR(now->mode))
        return UNDONE;
    enum outcome outcome = preserve(rollback, state, entry->names[0]);
    return outcome == UNDONE && writer_of(&rollback->writers, state->fd) > OWN_WRITER ? LEFT
                                                                                      : outcome;
}

static enum outcome undo_naming(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD directory = directory_of(entry, 0);
    struct file_status now;
    if (!file_status_at(directory, last_name(entry->names[0]), &now))
        return entry->change.is_complete ? LEFT : UNDONE;
    enum outcome outcome = prepare_removal(rollback, entry, directory, &now);
    return outcome == UNDONE && !remove_name(entry, directory, now.mode) ? LEFT : outcome;
}

/* The kernel gives no name to a file that has lost its last one, so a copy takes its place. */
static bool make_again(const struct rollback *rollback, const struct entry *entry,
                       struct file_state *state, int directory) {
    const struct file_status *was = &entry->change.before;
    const char *name = last_name(entry->names[0]);
    SCOPED_FD file = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    /* The file's current bytes are preferred, since they include what others have written since. */
    if (!put_current_bytes(state, file)) {
        state->content = *was;
        if (!put_saved_bytes(rollback, entry, file)) {
            unlinkat(directory, name, 0);
            errno = ENOSPC;
            return false;
        }
    }
    (void)!fchown(file, was->user, was->group);
    fchmod(file, was->mode & ALLPERMS);
    try_to_set_time(file, state->content.modified);
    close_descriptor(&state->fd);
    state->fd = reopen(file, O_PATH);
    file_status_at(file, "", &state->seen);
    return true;
}

static bool name_again(const struct rollback *rollback, const struct entry *entry,
                       struct file_state *state, int directory) {
    ACT_AS(is_acting, &entry->change.credentials);
    return is_acting && (linkat(AT_FDCWD, proc_fd_path(PROC_SELF, state->fd).path, directory,
                                last_name(entry->names[0]), AT_SYMLINK_FOLLOW) == 0 ||
                         make_again(rollback, entry, state, directory));
}

/*
 * Finds an unlinked file by its other names in the log. A file that had only one name is not looked
 * up once the unlink has succeeded, since a new file may have got its name and inode number.
 */
static struct file_state *find_removed(struct rollback *rollback, const struct entry *entry) {
    const struct change *change = &entry->change;
    struct file_state *state =
        file_state_of(&rollback->file_states, entry, change->is_complete ? "" : entry->names[0]);
    for (size_t i = 0; state->fd < 0 && change->before.links > 1 && i < rollback->undo_log->count;
         i++) {
        char *const *names = rollback->undo_log->items[i]->names;
        file_state_of(&rollback->file_states, entry, names[0]);
        file_state_of(&rollback->file_states, entry, names[1] ? names[1] : "");
    }
    return state;
}

static enum outcome undo_removal(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD directory = directory_of(entry, 0);
    struct file_state *state = find_removed(rollback, entry);
    if (file_state_is_at(state, directory, entry->names[0]) ||
        name_again(rollback, entry, state, directory))
        return UNDONE;
    return is_out_of_room() ? STUCK : undo_in_copy(rollback, entry, state);
}

static enum outcome undo_move(struct rollback *rollback, const struct entry *entry) {
    SCOPED_FD from = directory_of(entry, 0);
    SCOPED_FD to = directory_of(entry, 1);
    struct file_state *state = file_state_of(&rollback->file_states, entry, entry->names[1]);
    if (!file_state_is_at(state, to, entry->names[1]))
        return entry->change.is_complete ? LEFT : UNDONE;
    state->is_disputed = has_changed(state, &entry->change);
    if (state->is_disputed)
        return LEFT;
    ACT_AS(is_acting, &entry->change.credentials);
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

static void undo_all(struct rollback *rollback, struct failure *summary) {
    struct undo_log *undo_log = rollback->undo_log;
    size_t counts[STUCK + 1] = {0};
    int cause = 0;
    while (undo_log->count && !counts[STUCK]) {
        counts[list_and_undo(rollback, undo_log->items[undo_log->count - 1])]++;
        cause = errno;
        /* The entry leaves the log at once, so that a recovery would go on from here. */
        undo_log_drop_newest(undo_log, !counts[STUCK]);
    }
    (void)!ftruncate(rollback->list, rollback->list_end);
    /* Each start retries a stuck log, and must not fill the quarantine with empty directories. */
    if (!counts[LEFT])
        quarantine_discard(&rollback->earlier);
    const struct file_state *newest =
        LIST_ITEM(struct file_state, rollback->file_states.first, node);
    if (!counts[LEFT] && !counts[UNDONE] && !(newest && newest->is_kept))
        quarantine_discard(&rollback->later);

    if (counts[UNDONE])
        summary_add(summary, "undid %zu change%s", counts[UNDONE], plural(counts[UNDONE]));
    if (counts[LEFT])
        summary_add(summary, "left %zu change%s where someone else has been at work", counts[LEFT],
                    plural(counts[LEFT]));
    if (rollback->later.name[0])
        summary_add(summary, "kept a list and copies in %s/quarantine/%s%s%s", undo_log->area->path,
                    rollback->later.name, rollback->earlier.name[0] ? " and " : "",
                    rollback->earlier.name);
    if (counts[STUCK])
        summary_add(summary, "could not copy and undo %zu change%s (%s)%s", undo_log->count,
                    plural(undo_log->count), strerror(cause),
                    undo_log->is_broken ? ""
                                        : ", which `asc recover` will do once the disk has room");
}

bool roll_back(struct undo_log *undo_log, int tid, const struct flagged_file *flagged_file,
               struct failure *summary) {
    struct rollback rollback = {
        .undo_log = undo_log,
        .writers.tid = tid,
        .later = {.area = undo_log->area, .kind = "later"},
        .earlier = {.area = undo_log->area, .kind = "earlier"},
        .list = -1,
    };
    summary->message[0] = '\0';
    undo_all(&rollback, summary);
    bool is_cleared = flagged_file && quarantine_flagged(undo_log->area, flagged_file,
                                                         file_state_of(&rollback.file_states,
                                                                       flagged_file->entry, ""),
                                                         &rollback.writers, summary);
    close_descriptor(&rollback.list);
    writers_free(&rollback.writers);
    file_states_free(&rollback.file_states);
    return is_cleared;
}
