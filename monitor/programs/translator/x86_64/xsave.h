/*
 * If a set of registers holds its initial values, XSAVE may or may not mark it as in use, and
 * XSAVEC and XSAVEOPT may or may not store it. A context switch can change their choice.
 */
#pragma once

#include "instruction.h"

enum xsave_form { NO_XSAVE, XSAVE_PLAIN, XSAVE_OPTIMISED, XSAVE_COMPACTED };

enum xsave_form xsave_form_of(const struct instruction *instruction);
/*
 * Call this just before XSAVE stores at `image`. It marks the bytes that may differ as undefined.
 */
void xsave_prepare(enum xsave_form form, uint64_t image);
