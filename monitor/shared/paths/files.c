/* Operands that are paths or open files. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "request.h"
#include "tracer/tracee.h"

/* `open` ignores other flags, and openat2 would refuse them. */
#define KNOWN_OPEN_FLAGS                                                                           \
    (O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |          \
     O_ASYNC | O_DIRECT | O_DIRECTORY | O_NOFOLLOW | O_NOATIME | O_CLOEXEC | O_TMPFILE)
#define KNOWN_RESOLVE_FLAGS                                                                        \
    (RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH |             \
     RESOLVE_IN_ROOT | RESOLVE_CACHED)

static bool makes_temporary_file(uint64_t flags) {
    return flags & (O_TMPFILE & ~O_DIRECTORY);
}

static int read_extensible_how(struct request *request) {
    uint64_t size = request->call.arguments[3];
    char bytes[ASC_PAGE_SIZE];
    if (size < sizeof request->how || size > sizeof bytes)
        return size < sizeof request->how ? EINVAL : E2BIG;
    if (!tracee_read_memory(request->tid, request->call.arguments[2], bytes, size))
        return errno == EPERM ? EPERM : EFAULT;
    for (size_t i = sizeof request->how; i < size; i++)
        if (bytes[i])
            return E2BIG;
    memcpy(&request->how, bytes, sizeof request->how);
    uint64_t resolve = request->how.resolve, both = RESOLVE_BENEATH | RESOLVE_IN_ROOT;
    return resolve & ~(uint64_t)KNOWN_RESOLVE_FLAGS || (resolve & both) == both ? EINVAL : 0;
}

static int read_how(struct request *request) {
    const uint64_t *arguments = request->call.arguments;
    if (request->call.number == ASC_NR_openat2)
        return read_extensible_how(request);
    uint8_t at = request->operation->flags;
    bool is_creat = at == ASC_NO_ARGUMENT;
    uint64_t flags = is_creat ? O_CREAT | O_WRONLY | O_TRUNC : arguments[at] & KNOWN_OPEN_FLAGS;
    uint64_t mode = arguments[is_creat ? 1 : at + 1] & 07777;
    request->how = (struct open_how){
        .flags = flags, .mode = flags & O_CREAT || makes_temporary_file(flags) ? mode : 0};
    return 0;
}

/* Its own pipes and memfds are no files, and /dev/stdout is no more than it was started with. */
static bool is_held_already(const struct destination *destination, uint32_t access) {
    mode_t needed =
        (access & ASC_ACCESS_READ ? S_IRUSR : 0) | (access & ASC_ACCESS_WRITE ? S_IWUSR : 0);
    if (destination->descriptor < 0 || !destination->held_for)
        return false;
    /* Many open a pipe for both reading and writing, as they would any file. */
    if (destination->naming == NAMELESS && !S_ISREG(destination->type))
        return true;
    return (destination->naming == NAMELESS || destination->descriptor <= STDERR_FILENO) &&
           !(needed & ~destination->held_for);
}

static int read_opening(struct request *request, struct subject *subject, struct asc_deed *deed) {
    uint64_t flags = request->how.flags;
    if (flags & O_PATH)
        return 0;
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    subject->viewpoint.last = flags & O_NOFOLLOW || is_exclusive ? KEEP_LAST : FOLLOW_LAST;
    subject->viewpoint.resolve = request->how.resolve;
    int error = walk_subject(subject, deed);
    mode_t type = subject->destination.type;
    if (error || (!type && !(flags & O_CREAT)))
        return error ? error : ENOENT;
    if (flags & O_CREAT && subject->destination.ends_in_slash && !subject->destination.final_dots)
        return EISDIR;
    if (type && is_exclusive)
        return EEXIST;
    if (type && !S_ISDIR(type) && flags & O_DIRECTORY)
        return ENOTDIR;
    if (S_ISLNK(type))
        return ELOOP;

    /* The kernel calls such a file by "#" and its inode's number. */
    if (makes_temporary_file(flags) && strlen(subject->name) + sizeof "/#0" <= PATH_MAX)
        strcat(subject->name, subject->name[1] ? "/#0" : "#0");
    uint32_t access = asc_access_to_open(flags);
    deed->access = is_held_already(&subject->destination, access) ? 0 : access;
    return 0;
}

/* The kernel refuses these itself, but we hand it a path that has lost its dots. */
static int error_for_dots(const struct request *request, uint8_t use, unsigned dots) {
    const struct asc_call *call = &request->call;
    if (use == ASC_USE_MOVE_TO && call->number == ASC_NR_renameat2 &&
        call->arguments[4] & RENAME_NOREPLACE)
        return EEXIST;
    if (request->operation->family == ASC_FAMILY_RENAME)
        return EBUSY;
    bool removes_folder = call->number == ASC_NR_rmdir ||
                          (call->number == ASC_NR_unlinkat && call->arguments[2] & AT_REMOVEDIR);
    return !removes_folder ? EISDIR : dots == 1 ? EINVAL : ENOTEMPTY;
}

static int read_entry(struct request *request, struct subject *subject, struct asc_deed *deed) {
    const struct destination *destination = &subject->destination;
    uint8_t use = subject->operand->use;
    subject->viewpoint.last = ENTRY_IN_FOLDER;
    int error = walk_subject(subject, deed);
    if (error || use == ASC_USE_CREATE)
        error = error ? error : destination->type ? EEXIST : 0;
    else if (destination->final_dots)
        error = error_for_dots(request, use, destination->final_dots);
    else if (!destination->type && (use != ASC_USE_MOVE_TO || request->exchanges))
        error = ENOENT;

    bool moves = use == ASC_USE_MOVE_FROM || request->exchanges;
    deed->access =
        ASC_ACCESS_WRITE | (moves && S_ISDIR(destination->type) ? ASC_ACCESS_SUBTREE : 0);
    return error;
}

static int read_existing(struct subject *subject, struct asc_deed *deed, uint32_t flags) {
    const struct destination *destination = &subject->destination;
    uint8_t use = subject->operand->use;
    bool follows = use == ASC_USE_LINK_FROM
                       ? flags & AT_SYMLINK_FOLLOW
                       : use != ASC_USE_CHANGE_LINK && !(flags & AT_SYMLINK_NOFOLLOW);
    subject->viewpoint.last = follows ? FOLLOW_LAST : KEEP_LAST;
    int error = walk_subject(subject, deed);
    if (error || !destination->type)
        return error ? error : ENOENT;

    /* Whoever holds a file for writing was allowed to write it, perhaps through a constant. */
    bool is_held = S_ISREG(destination->type)
                       ? destination->held_for & S_IWUSR
                       : destination->held_for && destination->naming == NAMELESS;
    if (use == ASC_USE_EXECUTE)
        deed->access = ASC_ACCESS_EXECUTE;
    else if (use == ASC_USE_LINK_FROM || !is_held)
        deed->access = ASC_ACCESS_WRITE;
    return 0;
}

int read_file_operand(struct request *request, struct subject *subject, struct asc_deed *deed) {
    const struct asc_operation *operation = request->operation;
    const uint64_t *arguments = request->call.arguments;
    uint8_t use = subject->operand->use;
    uint64_t argument = arguments[subject->operand->position];
    bool takes_descriptor =
        use == ASC_USE_CHANGE || use == ASC_USE_LINK_FROM || use == ASC_USE_EXECUTE;
    uint32_t flags = takes_descriptor && operation->flags != ASC_NO_ARGUMENT
                         ? (uint32_t)arguments[operation->flags]
                         : 0;

    int error = use == ASC_USE_OPEN ? read_how(request) : 0;
    if (use == ASC_USE_CHANGE_OPEN_FILE)
        subject->viewpoint.folder = (int)argument;
    bool has_no_path =
        use == ASC_USE_CHANGE_OPEN_FILE ||
        (!argument && (flags & AT_EMPTY_PATH || (operation->family == ASC_FAMILY_UTIMES &&
                                                 subject->viewpoint.folder != AT_FDCWD)));
    if (!error && !has_no_path)
        error = tracee_read_string(request->tid, argument, subject->spelling, PATH_MAX);
    if (error)
        return error;
    subject->is_descriptor = !subject->spelling[0];
    if (subject->is_descriptor && !has_no_path && !(flags & AT_EMPTY_PATH))
        return ENOENT;

    if (use == ASC_USE_OPEN)
        return read_opening(request, subject, deed);
    if (use >= ASC_USE_CREATE && use <= ASC_USE_MOVE_TO)
        return read_entry(request, subject, deed);
    return read_existing(subject, deed, flags);
}
