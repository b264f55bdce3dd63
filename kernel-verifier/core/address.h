/* Decodes a socket address for the rules. */
#pragma once

#include "rules.h"

/* The address that a call was given, padded with zeros. */
struct asc_address {
    uint16_t family;
    uint8_t data[126];
};

enum asc_address_kind {
    ASC_ADDRESS_FREE,    /* No rule applies to the address. */
    ASC_ADDRESS_NETWORK, /* The request has the host and port. */
    ASC_ADDRESS_NAMED,   /* `name` has been written. */
    ASC_ADDRESS_PATH,    /* `data` is a path, which has yet to be resolved. */
};

/*
 * Fills in the request or `name`, which must be as large as an address. The caller sets the
 * request's own `name`.
 */
enum asc_address_kind asc_read_address(const struct asc_address *address, uint32_t size,
                                       bool connects, struct asc_access_request *request,
                                       char *name);
