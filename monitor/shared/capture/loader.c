/* Finds the dynamic loader among a process's mappings. */
#include "loader.h"

#include "base/process.h"
#include "machine.h"

#define SYMBOLS_SIZE (256 << 10)

/*
 * musl's loader is also its C library, and so makes the program's own calls. Such a loader has
 * __libc_start_main among its symbols.
 */
struct range find_loader(int tid, uint64_t base) {
    static char symbols[SYMBOLS_SIZE];
    static const char mark[] = "__libc_start_main";
    size_t size = base ? machine_read_up_to(tid, base, symbols, sizeof symbols) : 0;
    SCOPED_FD process = process_open(tid);
    SCOPED_FD maps = mappings_open(process);
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read(&mappings, maps);
    for (size_t i = 0; size && i < mappings.count; i++)
        if (mappings.items[i].start >= base) {
            struct range code = {.start = mappings.items[i].start, .end = mappings.items[i].end};
            size = size < code.end - base ? size : code.end - base;
            return memmem(symbols, size, mark, sizeof mark) ? (struct range){0} : code;
        }
    return (struct range){0};
}
