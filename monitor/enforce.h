/* The tracer's hook that applies site policies, and admits hardened children. */
#pragma once

#include "tasks.h"

void enforce_call(struct task *task);
