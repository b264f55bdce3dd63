/*
 * The taint map is a sparse file that all of a process's clones share, with the program's
 * addresses for offsets. Each 4 GiB region of it that is in use has a window in the clone.
 */
#pragma once

#include "record.h"
#include "shared/translation/protocol.h"

#define REGION_BITS 32
/* The first region's window, and so the registers' bytes, within reach of translated code. */
#define FIRST_WINDOW (TRANSLATOR_BASE + TRANSLATOR_SIZE)

/* Translated code finds a window by an address this near to the one that it wants. */
#define MAP_MARGIN 2048

/* By region. The others share a window of zeros that can't be written. */
extern uint8_t *windows[1 << (48 - REGION_BITS)];

void map_open(void);
void map_cover(uint64_t start, uint64_t size);

/* What is too large for records. */
struct __attribute__((packed, aligned(4))) bulk {
    enum { BULK_CLEAR, BULK_TAINT, BULK_COPY, BULK_REPEAT /* the byte at `from` */ } kind;
    uint64_t to, from, size;
};

void map_change(const struct bulk *bulk);
