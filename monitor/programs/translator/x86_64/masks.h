/* Propagates taint for a move under an AVX-512 mask, which is known only when the move runs. */
#pragma once

#include "addresses.h"

struct masked_move {
    struct shadow to, from;
    uint8_t element_size, element_count;
    bool clears_others;
};

void emit_masked_move(const struct masked_move *move, unsigned mask_register);
/* Handles EXIT_MASKED_MOVE. */
void run_masked_move(const struct masked_move *move);
