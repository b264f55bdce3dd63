/* Finds where the program was loaded, and then simulates the paging of its code. */
#include "pager.h"

#define CODE_PAGE_SIZE 4096
#define NO_PAGE UINT64_MAX

static bool is_code(const struct pager *pager, uint64_t page) {
    FOR_EACH_IN_ARRAY (span, &pager->code)
        if (page * CODE_PAGE_SIZE - span->start < span->size)
            return true;
    return false;
}

/*
 * An access across a page boundary restarts after each fault, and the second page may have evicted
 * the first. The loop ends, since each limit is at least two.
 */
static void need_together(struct frames *limit, uint64_t first, uint64_t last) {
    do
        touch_page(limit, first, false);
    while (first != last && !touch_page(limit, last, false));
}

static void need_bytes(struct pager *pager, struct span bytes) {
    uint64_t first = bytes.start / CODE_PAGE_SIZE;
    uint64_t last = (bytes.start + bytes.size - 1) / CODE_PAGE_SIZE;
    if (first == pager->last_page && last == first)
        return;
    if (!is_code(pager, first))
        first = last;
    if (!is_code(pager, last))
        last = first;
    if (!is_code(pager, first))
        return;
    FOR_EACH_IN_ARRAY (limit, &pager->limits)
        need_together(limit, first, last);
    pager->last_page = last;
}

static bool continues_entry_code(const struct pager *pager, const struct reference *fetch) {
    const struct span *expected = &pager->entry_code.items[pager->matched];
    return fetch->address == pager->load_address + expected->start && fetch->size == expected->size;
}

static void seek_entry_code(struct pager *pager, const struct reference *fetch) {
    if (!pager->matched || !continues_entry_code(pager, fetch)) {
        pager->matched = 0;
        pager->load_address =
            pager->is_fixed ? 0 : fetch->address - pager->entry_code.items[0].start;
        if (pager->load_address % CODE_PAGE_SIZE || !continues_entry_code(pager, fetch))
            return;
    }
    if (++pager->matched < pager->entry_code.count)
        return;
    pager->last_page = NO_PAGE;
    FOR_EACH_IN_ARRAY (instruction, &pager->entry_code)
        need_bytes(pager, *instruction);
}

void page_code(struct pager *pager, const struct reference *reference) {
    if (has_started(pager))
        need_bytes(pager, (struct span){.start = reference->address - pager->load_address,
                                        .size = reference->size});
    else if (reference->access == ACCESS_FETCH)
        seek_entry_code(pager, reference);
}
