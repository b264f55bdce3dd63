/* Describes what each call does to the paths and addresses that it takes. */
#pragma once

#include <linux/errno.h>

#include "abi_x86_64.h"
#include "asc_format.h"

#define ASC_MAX_OPERANDS 2

struct asc_operation {
    uint16_t family;
    /* `flags`, `position` and `dirfd` are positions of arguments, or ASC_NO_ARGUMENT. */
    uint8_t flags;
    struct asc_operand {
        uint8_t use, position, dirfd;
    } operands[ASC_MAX_OPERANDS];
};

/* The result's family is zero for a call that takes neither a path nor an address. */
static inline const struct asc_operation *asc_operation_of(uint64_t number) {
    static const struct asc_operation operations[] = {ASC_OPERATIONS};
    return &operations[number < ASC_COUNT(operations) ? number : ASC_NR_getpid];
}

static inline bool asc_has_succeeded(uint32_t number, int64_t result) {
    /* close frees its descriptor even if it fails, and a connection goes on in the background. */
    return result >= 0 || result < -4095 || (number == ASC_NR_close && result != -EBADF) ||
           (number == ASC_NR_connect && result == -EINPROGRESS);
}

/*
 * Returns the access that these flags of `open` ask for. The flags have the same values on all the
 * architectures that matter.
 */
static inline uint32_t asc_access_to_open(uint64_t flags) {
    enum { READ_ONLY = 0, WRITE_ONLY = 1, MODE = 3, CREATE = 0100, TRUNCATE = 01000 };
    return ((flags & MODE) != WRITE_ONLY ? ASC_ACCESS_READ : 0u) |
           ((flags & MODE) != READ_ONLY || flags & (CREATE | TRUNCATE) ? ASC_ACCESS_WRITE : 0u);
}
