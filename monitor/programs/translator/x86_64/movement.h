/*
 * Finds out whether an instruction only moves bytes, and where each byte goes.
 *
 * The decoder says which operands an instruction reads, but not that a shuffle keeps a tainted
 * length apart from the function pointer beside it. So the instruction is run on test patterns. It
 * counts as a movement if each byte of its result always comes from the same source.
 */
#pragma once

#include "instruction.h"

#define CONSTANT (-1)

struct movement {
    unsigned size; /* the bytes that are written, in the first operand or its register */
    int16_t
        from[64]; /* for each byte: 64 * the source operand's position + its byte, or CONSTANT */
};

/* Returns NULL for an instruction that computes its result, or that can't be tested. */
const struct movement *movement_of(const struct instruction *instruction);
