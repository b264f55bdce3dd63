/* Repeated moves and stores, which are checked as one range and not element by element. */
#pragma once

#include "instruction.h"

bool is_bulk_string(const struct instruction *instruction);
/* Runs the one at the machine's address. It stops early if it passes through `goal`. */
void run_string(const struct registers *goal);
