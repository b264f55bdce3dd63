/*
 * Unwinds a stack by the table's frames. An attacker can forge the stack, so the result proves
 * nothing.
 */
#pragma once

#include "table.h"

#define ASC_MAX_FRAMES 48

struct asc_cursor {
    uint64_t address, stack_pointer, frame_pointer;
};

typedef bool asc_read_word(void *context, uint64_t address, uint64_t *word);

/*
 * Returns the frame, or NULL. `address` is a return address, or a site, in that object before
 * relocation.
 */
const struct asc_frame *asc_frame_at(const struct asc_table *table, uint32_t object,
                                     uint64_t address);
/* Moves the cursor to the caller. */
bool asc_unwind(struct asc_cursor *cursor, const struct asc_frame *frame, asc_read_word *read,
                void *context);
