/* How an instruction moves taint. What no finer rule covers mixes all it reads into all it writes.
 */
#pragma once

#include "instruction.h"

/* Before the instruction's own code. */
void propagate(const struct instruction *instruction);
