/* Classifies a call by its effect, and writes the changes that it will make to the undo log. */
#include "effects.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/descriptors.h"
#include "entries.h"
#include "shared/paths/request.h"
#include "shared/verdicts/writes.h"

#define LOGGABLE_FAMILIES                                                                          \
    (ASC_FAMILY_OPEN | ASC_FAMILY_TRUNCATE | ASC_FAMILY_LINK | ASC_FAMILY_RENAME |                 \
     ASC_FAMILY_UNLINK | ASC_FAMILY_MKDIR | ASC_FAMILY_CHMOD)

#define SET_ID_BITS (S_ISUID | S_ISGID)

/* Closing a pipe or a socket can't be undone, since the other end would notice. */
static enum effect effect_of_closing(int tid, int fd) {
    struct file_status file;
    if (!descriptor_file_status(tid, fd, &file))
        return errno == ENOENT ? HARMLESS : IRREVERSIBLE;
    return S_ISREG(file.mode) || S_ISDIR(file.mode) ? HARMLESS : IRREVERSIBLE;
}

static enum effect effect_of_writing(int tid, int fd) {
    struct file_status file;
    return descriptor_file_status(tid, fd, &file) && S_ISREG(file.mode) ? UNCERTAIN : IRREVERSIBLE;
}

enum effect classify_effect(const struct task *task, const struct asc_call *call) {
    int first = (int)call->arguments[0], second = (int)call->arguments[1];
    switch (call->number) {
    case ASC_NR_close:
        return effect_of_closing(task->tid, first);
    case ASC_NR_dup2:
    case ASC_NR_dup3:
        return effect_of_closing(task->tid, second);
    case ASC_NR_mmap:
        return call->arguments[3] & MAP_SHARED ? IRREVERSIBLE : HARMLESS;
    case ASC_NR_fcntl:
        return second == F_GETFL || second == F_GETFD || second == F_SETFD || second == F_DUPFD ||
                       second == F_DUPFD_CLOEXEC
                   ? HARMLESS
                   : IRREVERSIBLE;
    case ASC_NR_ioctl:
        return second == TCGETS || second == TIOCGWINSZ || second == FIONREAD ||
                       second == FIOCLEX || second == FIONCLEX
                   ? HARMLESS
                   : IRREVERSIBLE;
    }
    if (asc_reads(call->number))
        return HARMLESS;
    if (writes_to_descriptor(call->number))
        return effect_of_writing(task->tid, first);
    return asc_operation_of(call->number)->family & LOGGABLE_FAMILIES ? UNCERTAIN : IRREVERSIBLE;
}

static bool log_write_call(struct task *task, const struct asc_call *call) {
    int fd = (int)call->arguments[0];
    SCOPED_FD file = open(proc_fd_path(task->tid, fd).path, O_PATH | O_CLOEXEC);
    if (call->number == ASC_NR_ftruncate)
        return log_writing(task, file, call->arguments[1], UINT64_MAX);
    uint64_t offset, length;
    unsigned flags;
    if (!descriptor_state(task->tid, fd, &offset, &flags) ||
        !length_of_write(task->tid, call, &length))
        return false;
    if (call->number == ASC_NR_pwrite64 || call->number == ASC_NR_pwritev)
        offset = call->arguments[3];
    scan_state_of(task)->offset = flags & O_APPEND ? UINT64_MAX : offset;
    return log_writing(task, file, scan_state_of(task)->offset, length);
}

static int hold(int root, const struct destination *destination) {
    return openat(root, destination->name[1] ? destination->name + 1 : ".",
                  O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static bool log_open_call(struct task *task, const struct request *request, int root) {
    const struct destination *destination = &request->operands[0].destination;
    uint64_t flags = request->how.flags;
    if (flags & O_PATH || S_ISDIR(destination->type))
        return true;
    if (!destination->type)
        return !(request->how.mode & SET_ID_BITS) && log_creation(task, root, destination->name);
    /* Opening a FIFO or a device has effects of its own, which can't be undone. */
    if (!S_ISREG(destination->type) || !(flags & O_TRUNC))
        return S_ISREG(destination->type);
    SCOPED_FD file = hold(root, destination);
    return log_writing(task, file, 0, UINT64_MAX);
}

static bool log_rename_call(struct task *task, const struct request *request, int root, int file) {
    const struct destination *from = &request->operands[0].destination;
    const struct destination *to = &request->operands[1].destination;
    uint64_t flags = request->call.number == ASC_NR_renameat2 ? request->call.arguments[4] : 0;
    SCOPED_FD replaced = to->type ? hold(root, to) : -1;
    struct file_status moving, going;
    if (flags & ~(uint64_t)RENAME_NOREPLACE)
        return false;
    /* RENAME_NOREPLACE onto a file will fail, and a rename of a file onto itself does nothing. */
    if ((flags && to->type) ||
        (file_status_at(file, "", &moving) && file_status_at(replaced, "", &going) &&
         is_same_file(moving.identity, going.identity)))
        return true;
    return (!to->type || log_removal(task, replaced, root, to->name)) &&
           log_move(task, file, root, from->name, to->name);
}

static bool log_path_call(struct task *task, const struct asc_call *call) {
    static struct request request;
    SCOPED_FD process = process_open(task->tid);
    SCOPED_FD root = openat(process, "root", O_PATH | O_CLOEXEC);
    int error = root < 0 ? EPERM : request_read(&request, task->tid, root, call);
    /* If the lookup has found a name missing or taken, the call will fail and change nothing. */
    if (error || !request.count)
        return !error || error == ENOENT || error == EEXIST || error == ENOTDIR;
    for (size_t i = 0; i < request.count; i++)
        if (request.operands[i].destination.naming != NAMED)
            return false;
    if (request.operation->family == ASC_FAMILY_OPEN)
        return log_open_call(task, &request, root);

    const struct destination *destination = &request.operands[0].destination;
    SCOPED_FD file = hold(root, destination);
    switch (request.operation->family) {
    case ASC_FAMILY_MKDIR:
        return log_creation(task, root, destination->name);
    case ASC_FAMILY_TRUNCATE:
        return log_writing(task, file, call->arguments[1], UINT64_MAX);
    case ASC_FAMILY_CHMOD:
        return !(call->arguments[request.operands[0].spec->position + 1] & SET_ID_BITS) &&
               log_mode(task, file);
    case ASC_FAMILY_UNLINK:
        return log_removal(task, file, root, destination->name);
    case ASC_FAMILY_RENAME:
        return log_rename_call(task, &request, root, file);
    default: /* This is a link. A symlink has only one operand, and is not logged. */
        return request.count == 2 &&
               log_link(task, file, root, request.operands[1].destination.name);
    }
}

enum effect log_effects(struct task *task, const struct asc_call *call) {
    bool is_logged =
        credentials_of(task) && (writes_to_descriptor(call->number) ? log_write_call(task, call)
                                                                    : log_path_call(task, call));
    if (!is_logged)
        finish_logged_call(task, -1);
    return is_logged ? LOGGED : IRREVERSIBLE;
}

/*
 * Returns false if the file has another size than the call explains. Someone else must then have
 * written to it while the call ran.
 */
static bool is_explained_by_call(const struct scan_state *scan_state, const struct change *change,
                                 uint64_t result) {
    uint32_t number = scan_state->call.number;
    if (change->kind == CREATED)
        return S_ISDIR(change->after.mode) || change->after.size == 0;
    if (change->kind != WRITTEN)
        return true;
    if (!writes_to_descriptor(number) || number == ASC_NR_ftruncate)
        return asc_operation_of(number)->family == ASC_FAMILY_OPEN
                   ? change->after.size == 0
                   : change->after.size == scan_state->call.arguments[1];
    uint64_t size = change->before.size;
    uint64_t end =
        !result ? 0 : (scan_state->offset == UINT64_MAX ? size : scan_state->offset) + result;
    return change->after.size == (end > size ? end : size);
}

void finish_logged_call(struct task *task, int64_t result) {
    struct speculation *speculation = speculation_of(task);
    if (speculation->changing_task != task)
        return;
    struct undo_log *undo_log = &speculation->undo_log;
    for (size_t i = undo_log->count - speculation->incomplete_count;
         result >= 0 && i < undo_log->count; i++) {
        struct entry *entry = undo_log->items[i];
        if (entry->change.kind == CREATED)
            entry->file = openat(entry->directories[0], last_name(entry->names[0]),
                                 O_PATH | O_NOFOLLOW | O_CLOEXEC);
        file_status_at(entry->file, "", &entry->change.after);
        if (!is_explained_by_call(scan_state_find(task), &entry->change, (uint64_t)result))
            /* No file has this time, so a rollback will take the file to have been changed. */
            entry->change.after.modified = INT64_MIN;
        undo_log_complete(undo_log, entry);
    }
    undo_log_drop_newest(undo_log, result < 0 ? speculation->incomplete_count : 0);
    speculation->incomplete_count = 0;
    speculation->changing_task = NULL;
}
