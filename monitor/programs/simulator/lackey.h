/*
 * Reads a reference log, the output of `valgrind --tool=lackey --trace-mem=yes`, through one fixed
 * buffer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lackey's "modify" loads and stores the same bytes, and so misses as a store does. */
enum access { ACCESS_FETCH, ACCESS_LOAD, ACCESS_STORE };

struct reference {
    enum access access;
    uint64_t address;
    uint64_t size;
};

enum lackey_result {
    LACKEY_REFERENCE,
    LACKEY_END,
    LACKEY_MALFORMED,
    LACKEY_CUT_OFF,
    LACKEY_UNREADABLE,
};

struct lackey {
    int fd;
    uint64_t lines;
    uint64_t foreign_lines; /* lines that are neither references nor valgrind's own messages */
    bool is_in_long_line;
    size_t start, end;
    char buffer[1 << 16];
};

/* Gives the next reference, and skips other lines. Any result but LACKEY_REFERENCE ends the log. */
enum lackey_result lackey_next(struct lackey *reader, struct reference *reference);

static inline uint64_t last_byte(const struct reference *reference) {
    return reference->address + reference->size - 1;
}
