/* Finds the place in the program from which a system call was reached. */
#pragma once

#include "tracer/tasks.h"

/* Returns a return address in the task's own program, before relocation, or ASC_UNKNOWN_CALLER. */
uint64_t caller_of(struct task *task);
