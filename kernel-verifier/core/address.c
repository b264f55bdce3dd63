/* Turns a struct sockaddr into the host and port, or the name, that rules match. */
#include "address.h"

#include "bpf_compat.h"

enum { UNSPECIFIED = 0, LOCAL = 1, INET = 2, INET6 = 10, NETLINK = 16 };

/* Replaces a zero byte in an abstract socket's name with '@', as `ss` does. */
static long mark_zero(uint32_t i, char **name) {
    char *byte = ASC_AT(*name + i);
    *byte = *byte ? *byte : '@';
    return ASC_NEXT;
}

static void name_family(char *name, uint32_t family) {
    size_t length = sizeof "family:" - 1;
    __builtin_memcpy(name, "family:", length);
    for (uint32_t power = 10000; power > 0; power /= 10)
        if (family >= power || power == 1)
            name[length++] = (char)('0' + family / power % 10);
    name[length] = '\0';
}

enum asc_address_kind asc_read_address(const struct asc_address *address, uint32_t size,
                                       bool connects, struct asc_access_request *request,
                                       char *name) {
    uint32_t family = address->family;
    /* Netlink goes to the kernel, and connect with no family dissolves an association. */
    if (size < sizeof address->family || family == NETLINK || (family == UNSPECIFIED && connects))
        return ASC_ADDRESS_FREE;
    request->access = ASC_ACCESS_REACH;
    /* IPv4 sockets take an address with no family as their own. */
    if (family == INET || family == INET6 || family == UNSPECIFIED) {
        __builtin_memset(request->host, 0, sizeof request->host);
        request->host[10] = request->host[11] = 0xff;
        __builtin_memcpy(request->host + 12, address->data + 2, 4);
        if (family == INET6)
            __builtin_memcpy(request->host, address->data + 6, sizeof request->host);
        request->port = (uint16_t)(address->data[0] << 8 | address->data[1]);
        return ASC_ADDRESS_NETWORK;
    }
    if (family != LOCAL) {
        name_family(ASC_AT(name), family);
        return ASC_ADDRESS_NAMED;
    }
    if (address->data[0])
        return ASC_ADDRESS_PATH;
    __builtin_memcpy(ASC_AT(name), address->data, sizeof address->data);
    *ASC_AT(name + sizeof address->data) = '\0';
    size -= (uint32_t)sizeof address->family;
    ASC_REPEAT(size ? size : 1, mark_zero, name, name);
    return ASC_ADDRESS_NAMED;
}
