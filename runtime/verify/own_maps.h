/* Reads this process's memory map. */
#pragma once

#include "support/runtime.h"

#include "admission/admit.h"
#include "support/auxv.h"

/* Fills in the `mappings`, `runtime` and `vdso`, which then point into the heap. */
bool read_own_maps(struct asc_process *process);
/* Does the same from the loader's list, which knows only the program and its libraries. */
bool list_loaded_objects(struct asc_process *process, const struct process_start *start);
/* Uses whichever of the two the ancestors' rules allow. */
bool find_own_code(struct asc_process *process, const struct process_start *start);
