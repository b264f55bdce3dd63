/* Which place in the program asked for a call. */
#pragma once

#include "tracer/tasks.h"

/* A return address in the task's own program, before relocation, or ASC_UNKNOWN_CALLER. */
uint64_t caller_of(struct task *task);
