/* Lists the calls that a newer libc makes in the place of an older libc's calls. */
#pragma once

#include "core/check.h"

/* Adds the newer calls to `numbers`, except where that would evade a rule in `header`. */
void asc_add_equivalents(struct asc_numbers *numbers, const struct asc_header *header);
