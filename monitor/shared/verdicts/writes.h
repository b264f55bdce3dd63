/* The calls that change a file's bytes through a descriptor. */
#pragma once

#include "core/watch.h"

/* These are the ones that the undo log understands. */
bool writes_to_descriptor(uint32_t number);
/* For each of those but ftruncate: how many bytes it asks to write. */
bool length_of_write(int tid, const struct asc_call *call, uint64_t *length);
/* The kernel refuses these if their output has O_APPEND, and cat then falls back on write. */
bool fails_to_append(uint32_t number);
/* For any call. A shared mapping that can be written counts as a change. Returns -1 for none. */
int descriptor_changed_by(const struct asc_call *call);
