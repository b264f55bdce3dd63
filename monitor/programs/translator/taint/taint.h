/* Taint that moves outside translated code: at once, by way of the log, or not at all. */
#pragma once

#include "record.h"

void taint_prepare(void);
/* Translated code is going to use this memory. */
void taint_cover(uint64_t start, uint64_t size);
/* Once every earlier epoch is in the map. Returns whether the code must be translated anew. */
bool taint_leave_log(void);
/* Raises every alarm that is due. */
void taint_catch_up(void);

void taint_note(struct record record);
void taint_fill(uint64_t to, uint64_t size, bool is_tainted);
/* The ranges may overlap. */
void taint_copy(uint64_t to, uint64_t from, uint64_t size);
/* All of the range is tainted if any byte of a general register's lowest `width` is. */
void taint_spread(uint64_t to, uint64_t size, unsigned reg, unsigned width);
