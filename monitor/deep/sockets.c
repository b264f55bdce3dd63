/* Operands that are socket addresses. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/un.h>

#include "request.h"
#include "tracee.h"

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

static void read_network(const struct request *request, struct subject *subject,
                         struct asc_deed *deed) {
    union {
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address;
    memcpy(&address, &request->address, sizeof address);
    struct in6_addr host = {.s6_addr32 = {0, 0, htonl(0xffff), address.four.sin_addr.s_addr}};
    if (request->address.ss_family == AF_INET6)
        host = address.six.sin6_addr;
    memcpy(deed->host, &host, sizeof deed->host);
    deed->port = ntohs(address.four.sin_port);

    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&host))
        sprintf(subject->name, "%s:%u", inet_ntop(AF_INET, &host.s6_addr32[3], text, sizeof text),
                deed->port);
    else
        sprintf(subject->name, "[%s]:%u", inet_ntop(AF_INET6, &host, text, sizeof text),
                deed->port);
}

static int read_local(const struct request *request, struct subject *subject,
                      struct asc_deed *deed) {
    const char *path = (const char *)&request->address + offsetof(struct sockaddr_un, sun_path);
    size_t size = request->address_size - offsetof(struct sockaddr_un, sun_path);
    if (request->address_size > sizeof(struct sockaddr_un))
        return EINVAL;
    if (!path[0]) {
        /* An abstract name, written as `ss` writes it. */
        size = size ? size : 1;
        for (size_t i = 0; i < size; i++)
            subject->name[i] = path[i] ? path[i] : '@';
        subject->name[size] = '\0';
        deed->name = subject->name;
        return 0;
    }

    bool binds = deed->family == ASC_FAMILY_BIND;
    strcpy(subject->spelling, path);
    subject->viewpoint.last = binds ? ENTRY_IN_FOLDER : FOLLOW_LAST;
    int error = walk_subject(subject, deed);
    if (!error && binds == (subject->destination.type != 0))
        return binds ? EADDRINUSE : ENOENT;
    return error;
}

int read_socket_operand(struct request *request, struct subject *subject, struct asc_deed *deed) {
    int error = copy_address(request, subject->operand);
    sa_family_t family = request->address.ss_family;
    /* Netlink goes to the kernel, and connect with no family dissolves an association. */
    if (error || request->address_size < sizeof family || family == AF_NETLINK ||
        (family == AF_UNSPEC && request->call.number == ASC_NR_connect))
        return error;

    deed->access = ASC_ACCESS_REACH;
    if (family == AF_UNIX)
        return read_local(request, subject, deed);
    /* IPv4 sockets take an address with no family as their own. */
    if (family == AF_INET || family == AF_INET6 || family == AF_UNSPEC) {
        read_network(request, subject, deed);
    } else {
        sprintf(subject->name, "family:%u", family);
        deed->name = subject->name;
    }
    return 0;
}
