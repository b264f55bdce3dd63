/* Copies a block of the program's code into the cache, with the checks between its instructions. */
#pragma once

#include "shared/translation/protocol.h"

/* Blocks end before this instruction, where a probe looks for the goal. Zero for none. */
extern uint64_t probed_address;

void translate_block(uint64_t address);
/* Leaves by EXIT_PROBE if the registers and the sentinel match, and else goes on after it. */
void emit_probe(const struct registers *goal);
/* Only the check of a branch that has faulted in the program, which leaves by EXIT_CALL. */
void translate_last_check(uint64_t address);
