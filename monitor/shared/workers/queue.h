/* The jobs that wait for a worker, oldest first. */
#pragma once

#include "job.h"

/* False if it is full, which the tracer sees to it never is. */
bool queue_put(const struct job *job, int file);
/* Returns the job's descriptor, or -1 if there is no job. */
int queue_take(struct job *job);
bool queue_is_empty(void);
