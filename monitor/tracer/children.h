/* Admits a hardened program that starts inside a tree which has a tracer already. */
#pragma once

#include "tasks.h"

/* A runtime speaks to the tracer through prctl options that the kernel doesn't know. */
bool is_runtime_request(const struct asc_call *call, uint64_t option);

/* Answers an ASC_ADMIT request. */
void child_admit(struct task *task, const struct asc_call *call);
/* Does so for a process whose calls don't really run, so that only its sites can be checked. */
void child_admit_sites_only(struct task *task, const struct asc_call *call);
