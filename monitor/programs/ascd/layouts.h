/*
 * An LSM outlives the ascd that has loaded it, so ascd must understand the memory, the tickets and
 * the events of each earlier version. An LSM's directory is named "LAYOUT-HASH".
 *
 * In the first layout, that name has no number, an image ends with its placements, and an event
 * starts with its call. ascd doesn't read that layout's records of processes.
 *
 * A change that breaks an assertion below needs a new layout. So does one that renumbers the
 * violations, or moves a field of a table.
 */
#pragma once

#include "lsm/memory.h"

#define FIRST_LAYOUT 1
#define LAYOUT 2

_Static_assert(offsetof(struct asc_lsm_memory, tables) == 3238472, "a new layout");
_Static_assert(sizeof(struct asc_lsm_policy) == 120, "a new layout");
_Static_assert(sizeof(struct asc_lsm_image) == 1048, "a new layout");
_Static_assert(sizeof(struct asc_lsm_event) == 5872, "a new layout");
_Static_assert(ASC_VIOLATES_PATH == 12 && ASC_VIOLATES_PROTECTED == 19, "a new layout");
