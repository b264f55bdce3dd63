/* Prepares a helper that the runtime has spawned to stay for as long as the program's tree. */
#pragma once

#include "common.h"

/* Leaves the program's session and working directory, and raises the limits. It doesn't fork. */
void daemonize(void);
/* Raises the limits on open files, CPU time and file size as far as this process may. */
void raise_limits(void);
/* Drops for good every capability whose bit is not set in the mask. */
void drop_capabilities_except(uint32_t capabilities);
/* Makes only these capabilities effective. The others stay permitted, for a later call. */
bool set_effective_capabilities(uint64_t capabilities);
