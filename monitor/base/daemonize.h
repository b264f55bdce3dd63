/* For a helper that the runtime has spawned, and that stays for as long as the program's tree. */
#pragma once

#include "common.h"

void prepare_to_linger(void);
void raise_limits(void);
/* A bit for each. */
void keep_only(uint32_t capabilities);
/* Puts the others aside, until a later call. */
bool use_only(uint64_t capabilities);
