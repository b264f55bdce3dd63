/* Reads a clone's mappings and pagemap, and lists the ranges that may have changed. */
#include "spans.h"

#include <fcntl.h>

#include "base/process.h"
#include "shared/translation/protocol.h"
#include "tracer/tracee.h"

#define IS_PRESENT_OR_SWAPPED (3ull << 62)

struct spans {
    ARRAY_FIELDS(struct span);
};

static void add(struct spans *spans, uint64_t start, uint64_t end, bool may_join) {
    if (may_join && spans->count && spans->items[spans->count - 1].end == start)
        spans->items[spans->count - 1].end = end;
    else
        ARRAY_APPEND(spans, (struct span){.start = start, .end = end});
}

/*
 * Adds only the pages that are present or swapped, since most of a large reservation has never been
 * touched.
 */
static bool add_touched(struct spans *spans, int pagemap, const struct asc_mapping *mapping) {
    static uint64_t entries[8192];
    for (uint64_t at = mapping->start; at < mapping->end;) {
        size_t count = (mapping->end - at) / ASC_PAGE_SIZE;
        count = count < ASC_COUNT(entries) ? count : ASC_COUNT(entries);
        if (!read_exactly(pagemap, entries, count * sizeof *entries,
                          at / ASC_PAGE_SIZE * sizeof *entries))
            return false;
        for (size_t i = 0; i < count; i++, at += ASC_PAGE_SIZE)
            if (entries[i] & IS_PRESENT_OR_SWAPPED)
                add(spans, at, at + ASC_PAGE_SIZE, at > mapping->start);
    }
    return true;
}

/* Leaves out the translator, and the kernel's [vdso], [vvar] and [vsyscall]. */
static bool is_the_programs(const struct asc_mapping *mapping) {
    return mapping->readable && !mapping->shared && !starts_with(mapping->path, "[v") &&
           (mapping->end <= TRANSLATOR_BASE || mapping->start >= TRANSLATOR_END);
}

int64_t give_spans(int tid) {
    SCOPED(mappings_free) struct mappings mappings;
    SCOPED_FD process = process_open(tid);
    SCOPED_FD pagemap = openat(process, "pagemap", O_RDONLY | O_CLOEXEC);
    struct spans spans = {0};
    bool is_whole = mappings_read_all(&mappings, tid);
    FOR_EACH_IN_ARRAY (each, &mappings)
        if (is_the_programs(each) && !each->inode)
            is_whole &= add_touched(&spans, pagemap, each);
        else if (is_the_programs(each) && each->writable)
            add(&spans, each->start, each->end, false);
    size_t size = spans.count * sizeof *spans.items;
    is_whole &= size <= AREA_SIZE && tracee_write_memory(tid, SPANS_AREA, spans.items, size);
    int64_t count = is_whole ? (int64_t)spans.count : -1;
    ARRAY_FREE(&spans);
    return count;
}
