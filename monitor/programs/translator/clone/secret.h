/*
 * The secret check. Translated code calls it after each store, with the program's vector registers
 * live, so it must not use them.
 */
#pragma once

#include "core/base.h"

/* Tests each run of SECRET_SIZE bytes that overlaps this range. */
void secret_scan(uint64_t start, uint64_t size, uint64_t instruction);
/*
 * Reporting stops after one find, which is enough for each part of the script. Audit mode goes on,
 * so this function turns reporting on again.
 */
void secret_resume_scanning(void);
