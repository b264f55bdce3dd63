/* Applies a recording to a follower's threads, record by record. */
#pragma once

#include "follower.h"

void steps_begin(const struct launch *program, const struct following *following);
/* Goes as far as the records and the threads allow. Returns whether any thread has got leave. */
bool steps_take(void);
const char *steps_program(void);
