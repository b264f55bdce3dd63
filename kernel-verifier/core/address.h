/* A socket address as the rules see it. */
#pragma once

#include "rules.h"

/* The kernel's copy of what a call was given, and zeros after that. */
struct asc_address {
    uint16_t family;
    uint8_t data[126];
};

enum asc_address_kind {
    ASC_ADDRESS_FREE,    /* no rule is about it */
    ASC_ADDRESS_NETWORK, /* the deed has its host and port */
    ASC_ADDRESS_NAMED,   /* `name` has been written */
    ASC_ADDRESS_PATH,    /* `data` is a path, which has yet to be resolved */
};

/* `name` has room for as much as an address. The deed's own `name` is left to the host. */
enum asc_address_kind asc_read_address(const struct asc_address *address, uint32_t size,
                                       bool connects, struct asc_access_request *deed, char *name);
