/* The dynamic loader's code, whose calls are not the program's own. */
#pragma once

#include "core/base.h"

struct range {
    uint64_t start, end;
};

static inline bool is_in(struct range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* `base` is AT_BASE. The range is empty for a static program. */
struct range find_loader(int tid, uint64_t base);
