/* The x87 unit remembers its last instruction, and a program that stores that must see its own. */
#pragma once

#include "instruction.h"

#define MOST_X87_COPIES (1 << 16)
extern size_t x87_copy_count;

void x87_note_copy(const struct instruction *instruction, const uint8_t *copy);
bool stores_x87_state(const struct instruction *instruction);
/* AMD's XSAVE drops what the unit remembers. A call does that to the program, but an exit mustn't.
 */
extern bool x87_is_rescued;
void x87_rescue_pointers(void);
/* In the machine's state, if it names a copy. */
void x87_name_original(void);
