/* Looks for the secrets. Stores call it with the program's vector registers in place. */
#pragma once

#include "core/base.h"

/* Tests every window that has a byte of this range. */
void secret_scan(uint64_t start, uint64_t size, uint64_t instruction);
/* Audit mode goes on after a find, and one for each part of the script is enough. */
void secret_look_again(void);
