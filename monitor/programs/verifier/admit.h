/* `asc-verifier admit`: what a hardened program's runtime spawns. */
#pragma once

#include "base/common.h"

int admit_main(void);
