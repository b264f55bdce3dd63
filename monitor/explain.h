/* The tracer's account of a refusal: an event in the log, and a line on the program's stderr. */
#pragma once

#include "event.h"
#include "tasks.h"

/* `image` says where the log is. For a plain child it is an ancestor's. */
void explain(const struct task *task, const struct image *image, const struct asc_call *call,
             enum asc_verdict violation, enum asc_action action);
