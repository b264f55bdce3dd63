/* Says which parts of a system call's arguments the kernel reads. The rest may hold anything. */
#pragma once

#include "core/base.h"

/*
 * Returns a mask of the bits that the kernel reads of one argument, given the others. Zero means
 * that it ignores the argument. The answer also holds for arguments that come from a record, since
 * it depends on no length that a record leaves out, and only on whether a pointer is null.
 */
uint64_t significant_bits(uint32_t number, unsigned position, const uint64_t arguments[6]);

/* Returns the bytes that capget and capset transfer, or zero for an unknown version. */
size_t size_of_capability_sets(uint32_t version);

/* Is this a setsockopt whose value is a `struct sock_fprog`? */
bool attaches_socket_filter(uint32_t number, const uint64_t arguments[6]);
