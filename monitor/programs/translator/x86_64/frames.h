/* The kernel keeps the registers in a signal's frame, so their taint has to go there too. */
#pragma once

#include "core/base.h"

/* `frame` is the stack pointer at the handler's first instruction. */
void frame_save_taint(uint64_t frame);
/* At the call that returns from it. */
void frame_restore_taint(void);
