/* The tracer's account of a refusal: an event in the log, and a line on the program's stderr. */
#pragma once

#include "event.h"
#include "tasks.h"

void explain(const struct task *task, const struct asc_call *call, enum asc_verdict violation,
             enum asc_action action);
