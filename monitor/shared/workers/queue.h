/* This queue holds the jobs that wait for a worker, oldest first. */
#pragma once

#include "job.h"

/* Returns false if the queue is full. The tracer never sends enough jobs for that. */
bool queue_put(const struct job *job, int file);
/* Returns the job's descriptor, or -1 if there is no job. */
int queue_take(struct job *job);
bool queue_is_empty(void);
