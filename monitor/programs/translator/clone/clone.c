/* Reports errors to the tracer, and caches which pages of the program are readable. */
#include "clone.h"

#include "machine_x86_64.h"

/* Each entry of the cache is a page's address, plus one of these values. */
enum { READABLE = 1, UNREADABLE };
static uint64_t known_pages[1024];

_Noreturn void fail_epoch(enum clone_error error, uint64_t address) {
    for (;;)
        REQUEST(TELL_ERROR, error, address);
}

bool is_readable(uint64_t address) {
    uint64_t page = page_of(address);
    uint64_t *known = &known_pages[page / ASC_PAGE_SIZE % ASC_COUNT(known_pages)];
    if (*known != page + READABLE && *known != page + UNREADABLE)
        *known = page + (try_read(page) ? READABLE : UNREADABLE);
    return *known == page + READABLE;
}

void forget_what_is_readable(void) {
    memset(known_pages, 0, sizeof known_pages);
}
