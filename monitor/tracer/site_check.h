/* Judges the site, number and scalar arguments of a call that the filter has not allowed. */
#pragma once

#include "tasks.h"

/* Returns whether the call may run. If it may not, it has been answered or its task killed. */
bool site_check(struct task *task, const struct asc_call *call, uint32_t filter_data);
