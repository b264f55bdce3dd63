/*
 * This is the pool's own process. Each worker is a thread, which does scans and checks access logs.
 */
#pragma once

#include "verify/sealed.h"

/* Is the main function of the worker that a runtime spawns for a program without checks. */
int workers_main(void);
/* Runs a pool in a child of the tracer. `access_logs` is -1 if the program has none to share. */
_Noreturn void workers_serve(const struct sealed *sealed, int channel, int access_logs);
/* Returns the policy's number of workers, or by default one for each core, up to a limit. */
uint32_t workers_wanted(const struct asc_header *header);
