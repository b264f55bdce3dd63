/*
 * If a set of registers holds its initial values, XSAVE may or may not mark it as in use, and
 * XSAVEC and XSAVEOPT may or may not store it. A context switch can change their choice.
 */
#pragma once

#include "instruction.h"

enum xsave_form { NO_XSAVE, XSAVE_PLAIN, XSAVE_OPTIMISED, XSAVE_COMPACTED };

enum xsave_form xsave_form_of(const struct instruction *instruction);
/* Just before the instruction stores its image there, allows for each choice that it has. */
void xsave_prepare(enum xsave_form form, uint64_t image);
