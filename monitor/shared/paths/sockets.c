/* Reads the operands that are socket addresses. */
#include <errno.h>
#include <sys/un.h>

#include "core/address.h"
#include "request.h"
#include "tracer/tracee.h"
#include "verify/describe.h"

static int copy_in(const struct request *request, uint64_t address, void *buffer, size_t size) {
    if (tracee_read_memory(request->tid, address, buffer, size))
        return 0;
    return errno == EPERM ? EPERM : EFAULT;
}

static int copy_address(struct request *request, const struct asc_operand *spec) {
    const uint64_t *arguments = request->call.arguments + spec->position;
    uint64_t address = arguments[0];
    int size = (int)arguments[1], limit = sizeof request->address;
    if (spec->use != ASC_USE_ADDRESS) {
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

static int read_path(const struct request *request, struct operand *operand,
                     struct asc_access_request *access_request) {
    bool binds = access_request->family == ASC_FAMILY_BIND;
    strcpy(operand->spelling, (const char *)&request->address + sizeof(sa_family_t));
    operand->lookup.last = binds ? ENTRY_IN_DIRECTORY : FOLLOW_LAST;
    int error = resolve_operand(operand, access_request);
    if (!error && binds == (operand->destination.type != 0))
        return binds ? EADDRINUSE : ENOENT;
    return error;
}

int read_socket_operand(struct request *request, struct operand *operand,
                        struct asc_access_request *access_request) {
    int error = copy_address(request, operand->spec);
    if (error)
        return error;
    if (request->address.ss_family == AF_UNIX && request->address_size > sizeof(struct sockaddr_un))
        return EINVAL;
    struct asc_address address;
    memcpy(&address, &request->address, sizeof address);
    switch (asc_read_address(&address, request->address_size,
                             request->call.number == ASC_NR_connect, access_request,
                             operand->name)) {
    case ASC_ADDRESS_PATH:
        return read_path(request, operand, access_request);
    case ASC_ADDRESS_NETWORK:
        describe_network(operand->name, access_request);
        break;
    case ASC_ADDRESS_NAMED:
        access_request->name = operand->name;
        break;
    case ASC_ADDRESS_FREE:
        break;
    }
    return 0;
}
