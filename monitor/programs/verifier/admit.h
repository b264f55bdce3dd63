/* `asc-verifier admit`: what a hardened program's runtime spawns. */
#pragma once

#include "common.h"

/* What any helper that the runtime has spawned asks first. */
bool can_serve(uint32_t version, struct failure *failure);

int admit_main(void);
