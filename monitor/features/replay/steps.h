/* Applies the records to a replayed program's threads, one by one. */
#pragma once

#include "replay_session.h"

void steps_begin(const struct launch *program, const struct replay_options *options);
/* Goes as far as the records and the threads allow. Returns whether it has released any thread. */
bool steps_take(void);
/* Returns the replayed program's path. */
const char *steps_program(void);
