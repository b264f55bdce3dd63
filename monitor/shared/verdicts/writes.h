/* This module knows the system calls that change a file's bytes through a descriptor. */
#pragma once

#include "core/interception.h"

/* Returns true for the writing calls that the undo log understands. */
bool writes_to_descriptor(uint32_t number);
/* Gives the number of bytes that one of those calls asks to write. It is not for ftruncate. */
bool length_of_write(int tid, const struct asc_call *call, uint64_t *length);
/* The kernel refuses these if their output has O_APPEND, and cat then falls back on write. */
bool fails_to_append(uint32_t number);
/* Returns the descriptor that any call changes, or -1. A writable shared mapping is a change. */
int descriptor_changed_by(const struct asc_call *call);
