/*
 * Says how an instruction moves taint. Unless a more precise rule applies, the taint of all that
 * the instruction reads goes to all that it writes.
 */
#pragma once

#include "instruction.h"

/* Adds the instruction's flows. Call it before the instruction itself is emitted. */
void propagate(const struct instruction *instruction);
