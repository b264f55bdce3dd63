#include "pager.h"

#define CODE_PAGE_SIZE 4096
#define NO_PAGE UINT64_MAX

static bool is_code(const struct pager *pager, uint64_t page) {
    for (size_t i = 0; i < pager->code_count; i++)
        if (page * CODE_PAGE_SIZE - pager->code[i].start < pager->code[i].size)
            return true;
    return false;
}

/* An access across a boundary starts again after each fault, and the second page may have evicted
 * the first. This ends, since each limit is at least two. */
static void need_together(struct frames *limit, uint64_t first, uint64_t last) {
    do
        touch_page(limit, first, false);
    while (first != last && !touch_page(limit, last, false));
}

static void need_bytes(struct pager *pager, struct span bytes) {
    uint64_t first = bytes.start / CODE_PAGE_SIZE;
    uint64_t last = (bytes.start + bytes.size - 1) / CODE_PAGE_SIZE;
    if (first == pager->settled_page && last == first)
        return;
    if (!is_code(pager, first))
        first = last;
    if (!is_code(pager, last))
        last = first;
    if (!is_code(pager, first))
        return;
    for (size_t i = 0; i < pager->limit_count; i++)
        need_together(&pager->limits[i], first, last);
    pager->settled_page = last;
}

static bool continues_opening(const struct pager *pager, const struct reference *fetch) {
    const struct span *expected = &pager->opening[pager->matched];
    return fetch->address == pager->load_address + expected->start && fetch->size == expected->size;
}

static void seek_opening(struct pager *pager, const struct reference *fetch) {
    if (!pager->matched || !continues_opening(pager, fetch)) {
        pager->matched = 0;
        pager->load_address = pager->is_fixed ? 0 : fetch->address - pager->opening[0].start;
        if (pager->load_address % CODE_PAGE_SIZE || !continues_opening(pager, fetch))
            return;
    }
    if (++pager->matched < pager->opening_count)
        return;
    pager->settled_page = NO_PAGE;
    for (size_t i = 0; i < pager->opening_count; i++)
        need_bytes(pager, pager->opening[i]);
}

void page_code(struct pager *pager, const struct reference *reference) {
    if (has_started(pager))
        need_bytes(pager, (struct span){reference->address - pager->load_address, reference->size});
    else if (reference->access == ACCESS_FETCH)
        seek_opening(pager, reference);
}
