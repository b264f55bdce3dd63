/* `asc-verifier probe`: tries what admission needs, and prints "name errno" for each. */
#pragma once

#include <stdbool.h>

/* Tries in a child, since a sandbox may kill for the attempt. Returns an errno value. */
int probe_outcome(bool (*attempt)(void));

int probe_main(void);
