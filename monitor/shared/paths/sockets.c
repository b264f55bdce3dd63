/* Operands that are socket addresses. */
#include <errno.h>
#include <sys/un.h>

#include "core/address.h"
#include "request.h"
#include "tracer/tracee.h"
#include "verify/describe.h"

static int copy_in(const struct request *request, uint64_t address, void *buffer, size_t size) {
    return tracee_read_memory(request->tid, address, buffer, size) ? 0
           : errno == EPERM                                        ? EPERM
                                                                   : EFAULT;
}

static int copy_address(struct request *request, const struct asc_operand *operand) {
    const uint64_t *arguments = request->call.arguments + operand->position;
    uint64_t address = arguments[0];
    int size = (int)arguments[1], limit = sizeof request->address;
    if (operand->use != ASC_USE_ADDRESS) {
        int error = copy_in(request, address, &request->message, sizeof request->message);
        if (error)
            return error;
        address = (uint64_t)request->message.msg_name;
        size = address ? (int)request->message.msg_namelen : 0;
        size = size < limit ? size : limit;
    }
    if (size < 0 || size > limit)
        return EINVAL;
    request->address = (struct sockaddr_storage){0};
    request->address_size = (socklen_t)size;
    return copy_in(request, address, &request->address, (size_t)size);
}

static int read_path(const struct request *request, struct subject *subject,
                     struct asc_deed *deed) {
    bool binds = deed->family == ASC_FAMILY_BIND;
    strcpy(subject->spelling, (const char *)&request->address + sizeof(sa_family_t));
    subject->viewpoint.last = binds ? ENTRY_IN_FOLDER : FOLLOW_LAST;
    int error = walk_subject(subject, deed);
    if (!error && binds == (subject->destination.type != 0))
        return binds ? EADDRINUSE : ENOENT;
    return error;
}

int read_socket_operand(struct request *request, struct subject *subject, struct asc_deed *deed) {
    int error = copy_address(request, subject->operand);
    if (error)
        return error;
    if (request->address.ss_family == AF_UNIX && request->address_size > sizeof(struct sockaddr_un))
        return EINVAL;
    struct asc_address address;
    memcpy(&address, &request->address, sizeof address);
    switch (asc_read_address(&address, request->address_size,
                             request->call.number == ASC_NR_connect, deed, subject->name)) {
    case ASC_ADDRESS_PATH:
        return read_path(request, subject, deed);
    case ASC_ADDRESS_NETWORK:
        describe_network(subject->name, deed);
        break;
    case ASC_ADDRESS_NAMED:
        deed->name = subject->name;
    case ASC_ADDRESS_FREE:
        break;
    }
    return 0;
}
