/* Chooses the path that the kernel gets for each operand, and rewrites the call to use it. */
#include "redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/un.h>

#include "image_state.h"

#define LONGEST_SOCKET_PATH sizeof((struct sockaddr_un){0}.sun_path)

static bool is_socket_call(const struct request *request) {
    return request->operation->family & (ASC_FAMILY_CONNECT | ASC_FAMILY_BIND);
}

/*
 * The spelling of an exec or a bind shows: a script gets it as its $0, a process as its name, and a
 * socket as its address.
 */
static bool keeps_its_spelling(const struct request *request, const struct operand *operand) {
    return operand->is_descriptor ||
           (request->operation->family & (ASC_FAMILY_EXEC | ASC_FAMILY_BIND) &&
            !operand->destination.is_unstable && operand->destination.naming == NAMED);
}

static bool needs_route(const struct request *request, const struct operand *operand) {
    const struct destination *destination = &operand->destination;
    /* A descriptor may refer to a symlink itself, and the kernel would follow that link's name. */
    return destination->naming != NAMED ||
           (S_ISLNK(destination->type) && operand->lookup.last == FOLLOW_LAST) ||
           (is_socket_call(request) && strlen(destination->name) >= LONGEST_SOCKET_PATH &&
            destination->route[0]);
}

/*
 * A route through another process of the tree is unsafe, since that process could change where the
 * route leads and the tracer can't stop it.
 */
static bool has_safe_route(const struct destination *destination) {
    int owner = destination->route_owner;
    return destination->route[0] && (owner == 0 || (owner > 0 && !task_find(owner)));
}

/* Returns the absolute name or the route, or NULL if only an unsafe route leads to the object. */
static char *choose_path(struct redirection *plan, const struct request *request,
                         struct operand *operand, const struct task *task) {
    struct destination *destination = &operand->destination;
    mode_t type = destination->type;
    /*
     * An open that blocks must not take the name lock, or it could wait for a task that it delays.
     */
    bool may_block =
        request->operation->family == ASC_FAMILY_OPEN && may_block_when_opened(destination);
    bool has_route = has_safe_route(destination);
    if (needs_route(request, operand) ||
        (pending_call_find(task)->takes_routes && has_route && !S_ISFIFO(type))) {
        plan->needs_stopped_siblings = plan->needs_name_lock = true;
        return has_route ? destination->route : NULL;
    }
    /* A path from the task's own directory finds the object even if that directory is renamed. */
    bool is_alone = !task_has_siblings(task);
    if (is_alone && has_route && !destination->route_has_link)
        return destination->route;
    plan->needs_name_lock |= destination->depends_on_task && !may_block;
    plan->has_other_route |= has_route;
    return destination->name;
}

/* A route's link in /proc has been checked, and the kernel must be allowed to follow it. */
static bool goes_through_proc(const struct operand *operand, const char *path) {
    return path == operand->destination.route && operand->destination.route_has_link;
}

/* O_NOFOLLOW covers the last name, so only a directory before that needs a pin. */
static bool needs_pin(const struct operand *operand, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash != path && !goes_through_proc(operand, path);
}

static bool must_be_directory(const struct destination *destination) {
    return destination->ends_in_slash || destination->final_dots;
}

bool redirect_has_openat2(const struct task *task) {
    const struct pending_call *pending_call = pending_call_find(task);
    /* An openat2 that the program makes itself must fail wherever it would fail unhardened. */
    return pending_call->call.number == ASC_NR_openat2 ||
           !(argument_buffer_of(task->image)->lacks_openat2 || pending_call->avoids_openat2);
}

int redirect_plan(struct redirection *plan, struct request *request, const struct task *task) {
    *plan = (struct redirection){.avoids_openat2 = request->operation->family == ASC_FAMILY_OPEN &&
                                                   !redirect_has_openat2(task)};
    for (size_t i = 0; i < request->count; i++) {
        struct operand *operand = &request->operands[i];
        const struct destination *destination = &operand->destination;
        if (!operand->is_path) {
            plan->paths[i] = is_socket_call(request) ? NULL : operand->spelling;
            continue;
        }
        plan->needs_name_lock |= request->operation->family != ASC_FAMILY_OPEN;
        /*
         * The call needs no rule only as long as the descriptor refers to the file that was
         * checked.
         */
        plan->needs_stopped_siblings |=
            destination->descriptor >= 0 && !request->access_requests[i].access;
        if (keeps_its_spelling(request, operand)) {
            bool has_pointer = operand->spec->use != ASC_USE_CHANGE_OPEN_FILE &&
                               request->call.arguments[operand->spec->position];
            plan->paths[i] = has_pointer ? operand->spelling : NULL;
            plan->needs_stopped_siblings |= destination->depends_on_task;
            continue;
        }

        char *path = choose_path(plan, request, operand, task);
        if (!path)
            return EPERM;
        if (plan->avoids_openat2)
            plan->needs_stopped_siblings |= needs_pin(operand, path);
        else if (must_be_directory(destination) && strcmp(path, "/") != 0)
            strcat(path, "/");
        if (is_socket_call(request) && strlen(path) > LONGEST_SOCKET_PATH)
            return ENAMETOOLONG;
        plan->paths[i] = path;
    }
    return 0;
}

static uint64_t put_string(struct slot *slot, const char *string) {
    return slot_put(slot, string, strlen(string) + 1);
}

static void redirect_opening(struct request *request, const char *path, struct slot *slot,
                             struct asc_call *call) {
    const struct operand *operand = &request->operands[0];
    struct open_how how = request->how;
    if (operand->is_path)
        how.resolve = goes_through_proc(operand, path) ? 0 : RESOLVE_NO_SYMLINKS;
    call->number = ASC_NR_openat2;
    call->arguments[0] = (uint64_t)operand->lookup.dirfd;
    call->arguments[1] = put_string(slot, path);
    call->arguments[2] = slot_put(slot, &how, sizeof how);
    call->arguments[3] = sizeof how;
}

static void redirect_plain_opening(struct redirection *plan, const struct request *request,
                                   struct slot *slot, struct asc_call *call) {
    const struct operand *operand = &request->operands[0];
    const char *path = plan->paths[0];
    uint64_t flags = request->how.flags;
    if (!goes_through_proc(operand, path))
        flags |= O_NOFOLLOW;
    /* The path has no final slash, since that would override O_NOFOLLOW. */
    if (must_be_directory(&operand->destination) && !(flags & O_CREAT))
        flags |= O_DIRECTORY;
    if (needs_pin(operand, path)) {
        const char *slash = strrchr(path, '/');
        SCOPED_MEMORY char *directory = copy_string(path);
        directory[slash - path] = '\0';
        plan->pin.directory = put_string(slot, directory);
        plan->pin.dot = put_string(slot, ".");
        path = slash + 1;
    }
    call->number = ASC_NR_openat;
    call->arguments[0] = (uint64_t)operand->lookup.dirfd;
    call->arguments[1] = put_string(slot, path);
    call->arguments[2] = flags;
    call->arguments[3] = request->how.mode;
}

static void redirect_address(struct request *request, const char *path, struct slot *slot,
                             struct asc_call *call) {
    const struct operand *operand = &request->operands[0];
    if (path && path != operand->spelling) {
        size_t start = offsetof(struct sockaddr_un, sun_path);
        memcpy((char *)&request->address + start, path, strlen(path));
        request->address_size = (socklen_t)(start + strlen(path));
    }
    uint64_t address = slot_put(slot, &request->address, request->address_size);
    uint64_t *arguments = call->arguments + operand->spec->position;
    if (operand->spec->use == ASC_USE_ADDRESS) {
        arguments[0] = address;
        arguments[1] = request->address_size;
        return;
    }
    request->message.msg_name = request->address_size ? (void *)address : NULL;
    request->message.msg_namelen = request->address_size;
    arguments[0] = slot_put(slot, &request->message, sizeof request->message);
    /*
     * sendmmsg writes into its array, which can't be in the argument buffer. So only the first
     * message is sent, which is a result that sendmmsg may always have.
     */
    if (operand->spec->use == ASC_USE_MESSAGES) {
        call->number = ASC_NR_sendmsg;
        arguments[1] = arguments[2];
    }
}

bool redirect_apply(struct redirection *plan, struct request *request,
                    struct argument_buffer *argument_buffer, struct slot *slot,
                    struct asc_call *replacement) {
    size_t size = sizeof request->address + sizeof request->message + sizeof request->how;
    for (size_t i = 0; i < request->count; i++)
        size += plan->paths[i] ? strlen(plan->paths[i]) + sizeof(uint64_t) : 0;
    if (!slot_reserve(slot, argument_buffer, size))
        return false;

    *replacement = request->call;
    if (plan->avoids_openat2)
        redirect_plain_opening(plan, request, slot, replacement);
    else if (request->operation->family == ASC_FAMILY_OPEN)
        redirect_opening(request, plan->paths[0], slot, replacement);
    else if (is_socket_call(request))
        redirect_address(request, plan->paths[0], slot, replacement);
    else
        for (size_t i = 0; i < request->count; i++)
            if (plan->paths[i])
                replacement->arguments[request->operands[i].spec->position] =
                    put_string(slot, plan->paths[i]);
    return true;
}
