/* Copies a block of the program's code into the cache, with the checks between its instructions. */
#pragma once

#include "shared/translation/protocol.h"

/* Blocks end before this address, where a probe tests for the epoch's end. Zero means none. */
extern uint64_t probed_address;

void translate_block(uint64_t address);
/*
 * Emits code that takes EXIT_PROBE if the registers and the sentinel match, and otherwise
 * continues.
 */
void emit_probe(const struct registers *goal);
/* Emits only the taint check of a branch that has faulted in the program, and then EXIT_CALL. */
void translate_last_check(uint64_t address);
