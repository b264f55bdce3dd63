/* For a helper that the runtime has spawned, and that stays for as long as the program's tree. */
#pragma once

#include "common.h"

void prepare_to_linger(void);
/* A bit for each. */
void keep_only(uint32_t capabilities);
