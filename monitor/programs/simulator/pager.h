/* Counts the faults on a program's own code, under several limits at once. */
#pragma once

#include "frames.h"
#include "lackey.h"

struct span {
    uint64_t start, size;
};

/* Addresses are those of the ELF file. */
struct pager {
    struct span *code;
    size_t code_count;
    /* The instructions that run first. A trace doesn't say where the program was loaded, so it is
     * found by their sizes and distances. */
    struct span *opening;
    size_t opening_count, matched;
    bool is_fixed;
    uint64_t load_address;

    struct frames *limits;
    size_t limit_count;
    uint64_t settled_page; /* is plain and the most recent under every limit */
};

void page_code(struct pager *pager, const struct reference *reference);

static inline bool has_started(const struct pager *pager) {
    return pager->matched == pager->opening_count;
}
