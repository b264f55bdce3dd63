#include "address.h"

#include "bpf_compat.h"

enum { UNSPECIFIED = 0, LOCAL = 1, INET = 2, INET6 = 10, NETLINK = 16 };

/* An abstract name, written as `ss` writes it. */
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
                                       bool connects, struct asc_access_request *deed, char *name) {
    uint32_t family = address->family;
    /* Netlink goes to the kernel, and connect with no family dissolves an association. */
    if (size < sizeof address->family || family == NETLINK || (family == UNSPECIFIED && connects))
        return ASC_ADDRESS_FREE;
    deed->access = ASC_ACCESS_REACH;
    /* IPv4 sockets take an address with no family as their own. */
    if (family == INET || family == INET6 || family == UNSPECIFIED) {
        __builtin_memset(deed->host, 0, sizeof deed->host);
        deed->host[10] = deed->host[11] = 0xff;
        __builtin_memcpy(deed->host + 12, address->data + 2, 4);
        if (family == INET6)
            __builtin_memcpy(deed->host, address->data + 6, sizeof deed->host);
        deed->port = (uint16_t)(address->data[0] << 8 | address->data[1]);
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
