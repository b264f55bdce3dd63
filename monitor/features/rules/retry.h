/* Decides which errors of a redirected call make the task try again, and in which way. */
#pragma once

#include "pending_call.h"

/* Returns false if `result` is the call's final one. Otherwise it prepares the next attempt. */
bool retry_prepare(struct task *task, int64_t result);
/* Lists the errors for which retry_prepare would return true, at the start of `errors`. */
void retry_list_errors(const struct pending_call *pending_call,
                       int64_t errors[MAX_REPORTED_ERRORS]);
