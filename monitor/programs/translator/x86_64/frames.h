/* The kernel saves the registers in a signal frame, so their taint has to go there too. */
#pragma once

#include "core/base.h"

/* `frame` is the stack pointer at the handler's first instruction. */
void frame_save_taint(uint64_t frame);
/* Call this when the program is at the handler's sigreturn call. */
void frame_restore_taint(void);
