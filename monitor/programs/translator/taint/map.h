/*
 * The taint map is a sparse file that all of a process's clones share. A byte's offset is its
 * address in the program. A clone maps a view of each 4 GiB region that is in use.
 */
#pragma once

#include "record.h"
#include "shared/translation/protocol.h"

#define REGION_BITS 32
/* The first region holds the registers' shadows, so its view is within rip-relative reach. */
#define FIRST_VIEW (TRANSLATOR_BASE + TRANSLATOR_SIZE)

/*
 * Translated code may look up a view by an address that is this far from the one that it accesses.
 */
#define MAP_MARGIN 2048

/* The view of each region. Unused regions share one read-only view of zeros. */
extern uint8_t *views[1 << (48 - REGION_BITS)];

void map_open(void);
/* Maps the views for this range, since translated code can't map a view by itself. */
void map_cover(uint64_t start, uint64_t size);

/* A change to the map that is too large for records. */
struct __attribute__((packed, aligned(4))) bulk {
    enum { BULK_CLEAR, BULK_TAINT, BULK_COPY, BULK_REPEAT /* the byte at `from` */ } kind;
    uint64_t to, from, size;
};

void map_change(const struct bulk *bulk);
