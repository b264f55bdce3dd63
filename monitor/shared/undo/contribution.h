/* What the program has written to a file since that last passed a scan. */
#pragma once

#include <stdint.h>

struct contribution {
    enum {
        WROTE_NOTHING,
        WROTE_TAIL,         /* every byte from `start` on, and none before it */
        WROTE_AMONG_OTHERS, /* it has only appended, and so has someone else meanwhile */
        WROTE_ANYWHERE,     /* its bytes can't be told from the others */
    } extent;
    uint64_t start;
};
