/* The x87 unit remembers its last instruction, and a program that stores that must see its own. */
#pragma once

#include "instruction.h"

#define MOST_X87_COPIES (1 << 16)
extern size_t x87_copy_count;

void x87_note_copy(const struct instruction *instruction, const uint8_t *copy);
bool stores_x87_state(const struct instruction *instruction);
/* In the machine's state, if it names a copy. */
void x87_name_original(void);

/*
 * AMD's processors forget that instruction at a context switch, so FNSTENV and FNSAVE store
 * either its address or zeros. Returns whether this is one of them, on such a processor.
 */
bool stores_unpredictable_pointers(const struct instruction *instruction);
void x87_replace_pointers(uint64_t environment);
