/* A written range is what the program has written to a file since the file last passed a scan. */
#pragma once

#include <stdint.h>

struct written_range {
    enum {
        WROTE_NOTHING,
        WROTE_TAIL, /* The program wrote every byte from `start` on, and none before it. */
        /* The program has only appended, and so has someone else meanwhile. */
        WROTE_AMONG_OTHERS,
        WROTE_ANYWHERE, /* The program's bytes can't be told from the others. */
    } extent;
    uint64_t start;
};
