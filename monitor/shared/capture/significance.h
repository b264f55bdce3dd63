/* What the kernel reads of a call's arguments. The rest may hold anything. */
#pragma once

#include "core/base.h"

/*
 * The bits of one argument that count, given the others. Zero means that the kernel ignores it.
 * It asks of a pointer only whether it is null, and never for a length that a record leaves out.
 */
uint64_t significant_bits(uint32_t number, unsigned position, const uint64_t arguments[6]);

/* Of the sets that capget and capset transfer, in bytes. Zero for an unknown version. */
size_t size_of_capability_sets(uint32_t version);

/* Is this a setsockopt whose value is a `struct sock_fprog`? */
bool attaches_socket_filter(uint32_t number, const uint64_t arguments[6]);
