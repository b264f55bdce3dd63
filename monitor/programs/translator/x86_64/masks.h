/* The taint of a move under an AVX-512 mask, whose elements are known only when it runs. */
#pragma once

#include "addresses.h"

struct masked_move {
    struct spot to, from;
    uint8_t element_size, element_count;
    bool clears_others;
};

void emit_masked_move(const struct masked_move *move, unsigned mask_register);
/* Serves EXIT_MASKED_MOVE. */
void run_masked_move(const struct masked_move *move);
