/* Finds the dynamic loader's code, whose system calls are not the program's own. */
#pragma once

#include "core/base.h"

struct range {
    uint64_t start, end;
};

static inline bool is_in(struct range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/*
 * `base` is the value of AT_BASE. The range is empty for a static program, and for a loader that is
 * also the C library.
 */
struct range find_loader(int tid, uint64_t base);
