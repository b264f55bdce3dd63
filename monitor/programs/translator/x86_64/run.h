/* Runs the program's code through the cache, as far as the script says. */
#pragma once

#include "shared/translation/protocol.h"

void run_prepare(void);
/* Each gives up unless the program gets to `goal`. */
void run_to_call(const struct registers *goal);
void run_to_goal(const struct registers *goal);
void set_registers(const struct registers *registers);
