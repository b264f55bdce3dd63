/* The tracer's part in protected variables: it explains alarms, and holds sensitive calls. */
#pragma once

#include "tracer/tasks.h"

bool recording_is_notice(const struct asc_call *call);
void recording_answer(struct task *task, const struct asc_call *call);

/* True if the call can't run yet. The thread is then on its way to the check, or refused. */
bool recording_holds(struct task *task, const struct asc_call *call);
