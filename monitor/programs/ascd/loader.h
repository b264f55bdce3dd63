/* Loads the LSM that is built into ascd, with no compiler and no headers. */
#pragma once

#include "base/common.h"

extern const char lsm_object[], lsm_object_end[];

/* Pins each map as "map-NAME" in `directory`, and each program by its name. Attaches nothing. */
bool load_and_pin(const char *directory, uint32_t capacity, struct failure *failure);
