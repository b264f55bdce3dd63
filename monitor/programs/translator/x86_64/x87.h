/*
 * The x87 unit remembers the address of its last instruction. A program that stores this address
 * must see that of its own instruction, and not that of the translated copy.
 */
#pragma once

#include "instruction.h"

#define MAX_X87_COPIES (1 << 16)
extern size_t x87_copy_count;

void x87_note_copy(const struct instruction *instruction, const uint8_t *copy);
bool stores_x87_state(const struct instruction *instruction);
/* If the saved x87 state has the address of a copy, replaces it with the original's. */
void x87_restore_original_address(void);

/*
 * AMD's processors forget that instruction at a context switch, so FNSTENV and FNSAVE store
 * either its address or zeros. Returns whether this is one of them, on such a processor.
 */
bool stores_unpredictable_pointers(const struct instruction *instruction);
/* Overwrites those pointers with placeholders in a stored environment. */
void x87_replace_pointers(uint64_t environment);
