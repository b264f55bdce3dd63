#include "redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/un.h>

#include "image_state.h"

#define LONGEST_SOCKET_PATH sizeof((struct sockaddr_un){0}.sun_path)

static bool is_socket_call(const struct request *request) {
    return request->operation->family & (ASC_FAMILY_CONNECT | ASC_FAMILY_BIND);
}

/* A script gets this path as its $0, a process as its name, and a socket as its address. */
static bool keeps_its_spelling(const struct request *request, const struct subject *subject) {
    return subject->is_descriptor ||
           (request->operation->family & (ASC_FAMILY_EXEC | ASC_FAMILY_BIND) &&
            !subject->destination.is_unsettled && subject->destination.naming == NAMED);
}

static bool needs_route(const struct request *request, const struct subject *subject) {
    const struct destination *destination = &subject->destination;
    /* A descriptor may be of a symlink itself, which its name would lead through. */
    return destination->naming != NAMED ||
           (S_ISLNK(destination->type) && subject->viewpoint.last == FOLLOW_LAST) ||
           (is_socket_call(request) && strlen(destination->name) >= LONGEST_SOCKET_PATH &&
            destination->route[0]);
}

/* A process of the tree could be an accomplice, and we can't hold it still. */
static bool has_safe_route(const struct destination *destination) {
    int owner = destination->route_owner;
    return destination->route[0] && (owner == 0 || (owner > 0 && !task_find(owner)));
}

static char *choose_path(struct redirection *plan, const struct request *request,
                         struct subject *subject, const struct task *task) {
    struct destination *destination = &subject->destination;
    mode_t type = destination->type;
    /* It could wait for a task that we hold up. */
    bool may_block =
        request->operation->family == ASC_FAMILY_OPEN && may_block_when_opened(destination);
    bool has_route = has_safe_route(destination);
    if (needs_route(request, subject) ||
        (pending_call_find(task)->takes_routes && has_route && !S_ISFIFO(type))) {
        plan->needs_still_siblings = plan->needs_still_names = true;
        return has_route ? destination->route : NULL;
    }
    /* From its own folder it finds the same object, even if that folder is renamed meanwhile. */
    bool is_alone = !task_has_siblings(task);
    if (is_alone && has_route && !destination->route_has_link)
        return destination->route;
    plan->needs_still_names |= destination->is_personal && !may_block;
    plan->has_other_route |= has_route;
    return destination->name;
}

/* Such a link has been checked, and the kernel must follow it. */
static bool goes_through_proc(const struct subject *subject, const char *path) {
    return path == subject->destination.route && subject->destination.route_has_link;
}

/* O_NOFOLLOW covers the last name, so only a directory before that needs a pin. */
static bool needs_pin(const struct subject *subject, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash != path && !goes_through_proc(subject, path);
}

static bool must_be_directory(const struct destination *destination) {
    return destination->ends_in_slash || destination->final_dots;
}

int redirect_plan(struct redirection *plan, struct request *request, const struct task *task) {
    /* The program's own openat2 has to fail where the original's would. */
    *plan =
        (struct redirection){.avoids_openat2 = request->operation->family == ASC_FAMILY_OPEN &&
                                               request->call.number != ASC_NR_openat2 &&
                                               (argument_buffer_of(task->image)->lacks_openat2 ||
                                                pending_call_find(task)->avoids_openat2)};
    for (size_t i = 0; i < request->count; i++) {
        struct subject *subject = &request->subjects[i];
        const struct destination *destination = &subject->destination;
        if (!subject->is_path) {
            plan->paths[i] = is_socket_call(request) ? NULL : subject->spelling;
            continue;
        }
        plan->needs_still_names |= request->operation->family != ASC_FAMILY_OPEN;
        /* It needs no rule only while that descriptor is what we saw. */
        plan->needs_still_siblings |= destination->descriptor >= 0 && !request->deeds[i].access;
        if (keeps_its_spelling(request, subject)) {
            bool has_pointer = subject->operand->use != ASC_USE_CHANGE_OPEN_FILE &&
                               request->call.arguments[subject->operand->position];
            plan->paths[i] = has_pointer ? subject->spelling : NULL;
            plan->needs_still_siblings |= destination->is_personal;
            continue;
        }

        char *path = choose_path(plan, request, subject, task);
        if (!path)
            return EPERM;
        if (plan->avoids_openat2)
            plan->needs_still_siblings |= needs_pin(subject, path);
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
    const struct subject *subject = &request->subjects[0];
    struct open_how how = request->how;
    if (subject->is_path)
        how.resolve = goes_through_proc(subject, path) ? 0 : RESOLVE_NO_SYMLINKS;
    call->number = ASC_NR_openat2;
    call->arguments[0] = (uint64_t)subject->viewpoint.folder;
    call->arguments[1] = put_string(slot, path);
    call->arguments[2] = slot_put(slot, &how, sizeof how);
    call->arguments[3] = sizeof how;
}

static void redirect_plain_opening(struct redirection *plan, const struct request *request,
                                   struct slot *slot, struct asc_call *call) {
    const struct subject *subject = &request->subjects[0];
    const char *path = plan->paths[0];
    uint64_t flags = request->how.flags;
    if (!goes_through_proc(subject, path))
        flags |= O_NOFOLLOW;
    /* A final slash would outrank O_NOFOLLOW. */
    if (must_be_directory(&subject->destination) && !(flags & O_CREAT))
        flags |= O_DIRECTORY;
    if (needs_pin(subject, path)) {
        const char *slash = strrchr(path, '/');
        SCOPED_MEMORY char *directory = copy_string(path);
        directory[slash - path] = '\0';
        plan->pin = (struct pin_paths){put_string(slot, directory), put_string(slot, ".")};
        path = slash + 1;
    }
    call->number = ASC_NR_openat;
    call->arguments[0] = (uint64_t)subject->viewpoint.folder;
    call->arguments[1] = put_string(slot, path);
    call->arguments[2] = flags;
    call->arguments[3] = request->how.mode;
}

static void redirect_address(struct request *request, const char *path, struct slot *slot,
                             struct asc_call *call) {
    const struct subject *subject = &request->subjects[0];
    if (path && path != subject->spelling) {
        size_t start = offsetof(struct sockaddr_un, sun_path);
        memcpy((char *)&request->address + start, path, strlen(path));
        request->address_size = (socklen_t)(start + strlen(path));
    }
    uint64_t address = slot_put(slot, &request->address, request->address_size);
    uint64_t *arguments = call->arguments + subject->operand->position;
    if (subject->operand->use == ASC_USE_ADDRESS) {
        arguments[0] = address, arguments[1] = request->address_size;
        return;
    }
    request->message.msg_name = request->address_size ? (void *)address : NULL;
    request->message.msg_namelen = request->address_size;
    arguments[0] = slot_put(slot, &request->message, sizeof request->message);
    /* The kernel would write into a batch, so only its first message goes, as is always allowed. */
    if (subject->operand->use == ASC_USE_MESSAGES)
        call->number = ASC_NR_sendmsg, arguments[1] = arguments[2];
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
                replacement->arguments[request->subjects[i].operand->position] =
                    put_string(slot, plan->paths[i]);
    return true;
}
