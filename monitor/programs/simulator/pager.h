/*
 * Counts the page faults on a program's own code, under several limits on resident pages at once.
 */
#pragma once

#include "base/array.h"
#include "frames.h"
#include "lackey.h"

struct span {
    uint64_t start, size;
};

/* Addresses are those of the ELF file. */
struct pager {
    ARRAY(struct span) code;
    /*
     * The instructions that run first. A reference log doesn't say where the program was loaded, so
     * the pager recognises these by their sizes and distances.
     */
    ARRAY(struct span) entry_code;
    size_t matched; /* how many of them the latest fetches have matched */
    bool is_fixed;  /* the program is not position-independent */
    uint64_t load_address;

    ARRAY(struct frames) limits;
    uint64_t last_page; /* this page is resident under every limit, and was used last */
};

void page_code(struct pager *pager, const struct reference *reference);

static inline bool has_started(const struct pager *pager) {
    return pager->matched == pager->entry_code.count;
}
