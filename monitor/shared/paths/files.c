/* Reads the operands that are paths or open files, and works out which access each needs. */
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

/* Copies and validates openat2's `struct open_how`, with the errors that the kernel would give. */
static int read_extensible_how(struct request *request) {
    uint64_t size = request->call.arguments[3];
    char bytes[ASC_PAGE_SIZE];
    if (size < sizeof request->how)
        return EINVAL;
    if (size > sizeof bytes)
        return E2BIG;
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

/*
 * Returns true if an open through /proc/self/fd gives the task no access that it lacks. That is so
 * for its own pipes and memfds, and for its standard streams, as in /dev/stdout.
 */
static bool is_held_already(const struct destination *destination, uint32_t access) {
    mode_t needed =
        (access & ASC_ACCESS_READ ? S_IRUSR : 0) | (access & ASC_ACCESS_WRITE ? S_IWUSR : 0);
    if (destination->descriptor < 0 || !destination->open_mode)
        return false;
    /* Programs often open a pipe for both reading and writing, as they would any file. */
    if (destination->naming == NAMELESS && !S_ISREG(destination->type))
        return true;
    return (destination->naming == NAMELESS || destination->descriptor <= STDERR_FILENO) &&
           !(needed & ~destination->open_mode);
}

static bool is_exclusive(uint64_t flags) {
    return flags & O_CREAT && flags & O_EXCL;
}

static int error_of_opening(const struct destination *destination, uint64_t flags) {
    mode_t type = destination->type;
    if (!type && !(flags & O_CREAT))
        return ENOENT;
    if (flags & O_CREAT && destination->ends_in_slash && !destination->final_dots)
        return EISDIR;
    if (type && is_exclusive(flags))
        return EEXIST;
    if (type && !S_ISDIR(type) && flags & O_DIRECTORY)
        return ENOTDIR;
    return S_ISLNK(type) ? ELOOP : 0;
}

static int read_opening(struct request *request, struct operand *operand,
                        struct asc_access_request *access_request) {
    uint64_t flags = request->how.flags;
    if (flags & O_PATH)
        return 0;
    operand->lookup.last = flags & O_NOFOLLOW || is_exclusive(flags) ? KEEP_LAST : FOLLOW_LAST;
    operand->lookup.resolve = request->how.resolve;
    int error = resolve_operand(operand, access_request);
    if (!error && !operand->destination.is_guess)
        error = error_of_opening(&operand->destination, flags);
    if (error)
        return error;

    /* The kernel names an O_TMPFILE file "#" and its inode's number, so the rules see "#0". */
    if (makes_temporary_file(flags) && strlen(operand->name) + sizeof "/#0" <= PATH_MAX)
        strcat(operand->name, operand->name[1] ? "/#0" : "#0");
    uint32_t access = asc_access_to_open(flags);
    access_request->access = is_held_already(&operand->destination, access) ? 0 : access;
    return 0;
}

int request_walk(struct request *request) {
    request->operands[0].may_guess = false;
    return read_opening(request, &request->operands[0], &request->access_requests[0]);
}

/*
 * Returns the kernel's error for removing or renaming a path that ends in "." or "..". The kernel
 * can't give it itself, since it gets the resolved path, which has no dots.
 */
static int error_for_dots(const struct request *request, uint8_t use, unsigned dots) {
    const struct asc_call *call = &request->call;
    if (use == ASC_USE_MOVE_TO && call->number == ASC_NR_renameat2 &&
        call->arguments[4] & RENAME_NOREPLACE)
        return EEXIST;
    if (request->operation->family == ASC_FAMILY_RENAME)
        return EBUSY;
    bool removes_directory = call->number == ASC_NR_rmdir ||
                             (call->number == ASC_NR_unlinkat && call->arguments[2] & AT_REMOVEDIR);
    return !removes_directory ? EISDIR : dots == 1 ? EINVAL : ENOTEMPTY;
}

/* Reads an operand whose directory entry the call creates, removes or renames. */
static int read_entry(struct request *request, struct operand *operand,
                      struct asc_access_request *access_request) {
    const struct destination *destination = &operand->destination;
    uint8_t use = operand->spec->use;
    operand->lookup.last = ENTRY_IN_DIRECTORY;
    int error = resolve_operand(operand, access_request);
    if (!error) {
        if (use == ASC_USE_CREATE)
            error = destination->type ? EEXIST : 0;
        else if (destination->final_dots)
            error = error_for_dots(request, use, destination->final_dots);
        else if (!destination->type && (use != ASC_USE_MOVE_TO || request->exchanges))
            error = ENOENT;
    }

    bool moves = use == ASC_USE_MOVE_FROM || request->exchanges;
    access_request->access =
        ASC_ACCESS_WRITE | (moves && S_ISDIR(destination->type) ? ASC_ACCESS_SUBTREE : 0);
    return error;
}

/* Reads an operand that must exist, and that the call changes, links to or executes. */
static int read_existing(struct operand *operand, struct asc_access_request *access_request,
                         uint32_t flags) {
    const struct destination *destination = &operand->destination;
    uint8_t use = operand->spec->use;
    bool follows = use == ASC_USE_LINK_FROM
                       ? flags & AT_SYMLINK_FOLLOW
                       : use != ASC_USE_CHANGE_LINK && !(flags & AT_SYMLINK_NOFOLLOW);
    operand->lookup.last = follows ? FOLLOW_LAST : KEEP_LAST;
    int error = resolve_operand(operand, access_request);
    if (error || !destination->type)
        return error ? error : ENOENT;

    /* A task that has a file open for writing was allowed to write it, perhaps by a constant. */
    bool is_held = S_ISREG(destination->type)
                       ? destination->open_mode & S_IWUSR
                       : destination->open_mode && destination->naming == NAMELESS;
    if (use == ASC_USE_EXECUTE)
        access_request->access = ASC_ACCESS_EXECUTE;
    else if (use == ASC_USE_LINK_FROM || !is_held)
        access_request->access = ASC_ACCESS_WRITE;
    return 0;
}

int read_file_operand(struct request *request, struct operand *operand,
                      struct asc_access_request *access_request) {
    const struct asc_operation *operation = request->operation;
    const uint64_t *arguments = request->call.arguments;
    uint8_t use = operand->spec->use;
    uint64_t argument = arguments[operand->spec->position];
    bool takes_descriptor =
        use == ASC_USE_CHANGE || use == ASC_USE_LINK_FROM || use == ASC_USE_EXECUTE;
    uint32_t flags = takes_descriptor && operation->flags != ASC_NO_ARGUMENT
                         ? (uint32_t)arguments[operation->flags]
                         : 0;

    int error = use == ASC_USE_OPEN ? read_how(request) : 0;
    if (use == ASC_USE_CHANGE_OPEN_FILE)
        operand->lookup.dirfd = (int)argument;
    bool has_no_path =
        use == ASC_USE_CHANGE_OPEN_FILE ||
        (!argument && (flags & AT_EMPTY_PATH || (operation->family == ASC_FAMILY_UTIMES &&
                                                 operand->lookup.dirfd != AT_FDCWD)));
    if (!error && !has_no_path)
        error = tracee_read_string(request->tid, argument, operand->spelling, PATH_MAX);
    if (error)
        return error;
    operand->is_descriptor = !operand->spelling[0];
    if (operand->is_descriptor && !has_no_path && !(flags & AT_EMPTY_PATH))
        return ENOENT;

    if (use == ASC_USE_OPEN)
        return read_opening(request, operand, access_request);
    if (use >= ASC_USE_CREATE && use <= ASC_USE_MOVE_TO)
        return read_entry(request, operand, access_request);
    return read_existing(operand, access_request, flags);
}
