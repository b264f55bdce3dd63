/* The calls that a newer libc makes in the place of an older one's. */
#pragma once

#include "core/check.h"

/* Adds them to the numbers of the policy that has this header. */
void asc_add_equivalents(struct asc_numbers *numbers, const struct asc_header *header);
