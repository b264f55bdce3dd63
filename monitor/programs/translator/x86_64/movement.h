/*
 * The decoder says which operands an instruction reads, but not that a shuffle keeps a length
 * apart from the function pointer beside it. So the processor is asked: the instruction runs on
 * test patterns, and counts as a mere movement if each byte of its result always has one source.
 */
#pragma once

#include "instruction.h"

#define CONSTANT (-1)

struct movement {
    unsigned size;    /* of the first operand, or of its register as far as that is written */
    int16_t from[64]; /* 64 times an operand's position, plus its byte; or CONSTANT */
};

/* NULL for an instruction that computes, or that can't be tried. */
const struct movement *movement_of(const struct instruction *instruction);
