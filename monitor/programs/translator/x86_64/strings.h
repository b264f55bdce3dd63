/*
 * Runs repeated moves and stores, so that they are checked as one range and not element by element.
 */
#pragma once

#include "instruction.h"

bool is_bulk_string(const struct instruction *instruction);
/*
 * Runs the instruction at the program's rip. It stops early if it passes through the state `goal`.
 */
void run_string(const struct registers *goal);
