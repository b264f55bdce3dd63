/*
 * Handles a clone's system calls and signals. A clone may replay an exploit, so it is allowed no
 * call that reaches outside it.
 */
#pragma once

#include "tracer/feature.h"

enum next_step clone_called(struct task *task, const struct asc_call *call);
void clone_signalled(struct task *task);
