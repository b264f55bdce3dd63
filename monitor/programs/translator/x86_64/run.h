/* Runs the program's code from the code cache, as far as a step of the script says. */
#pragma once

#include "shared/translation/protocol.h"

void run_prepare(void);
/* Runs to the next system call or trap. Fails the epoch unless the registers there are `goal`. */
void run_to_call(const struct registers *goal);
/* Runs until the registers are `goal` and memory is as at the epoch's end, or fails the epoch. */
void run_to_goal(const struct registers *goal);
void set_registers(const struct registers *registers);
