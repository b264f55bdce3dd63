/*
 * Moves taint for the translator itself, outside translated code. These functions change the map or
 * write the log, and do nothing if there is no taint check.
 */
#pragma once

#include "record.h"

void taint_prepare(void);
/* Prepares the map for a range that translated code is going to access. */
void taint_cover(uint64_t start, uint64_t size);
/*
 * Switches from the log to inline updates if the clone has its turn. Returns true if it has
 * switched, and the code must then be translated again.
 */
bool taint_leave_log(void);
/* Merges the log, which raises every alarm that is still in it. */
void taint_catch_up(void);

void taint_note(struct record record);
void taint_fill(uint64_t to, uint64_t size, bool is_tainted);
/* The ranges may overlap. */
void taint_copy(uint64_t to, uint64_t from, uint64_t size);
/*
 * Taints the range if any of the lowest `width` bytes of a general register is tainted, or else
 * clears it.
 */
void taint_spread(uint64_t to, uint64_t size, unsigned reg, unsigned width);
