/* A clone as a tracee. It may run an exploit again, so it gets no call that reaches outside it. */
#pragma once

#include "tracer/feature.h"

enum next_step clone_called(struct task *task, const struct asc_call *call);
void clone_signalled(struct task *task);
