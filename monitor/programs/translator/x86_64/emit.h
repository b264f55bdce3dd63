/* The few instructions that instrumentation is made of. Zydis's encoder is too slow for this. */
#pragma once

#include "shared/translation/protocol.h"

extern uint8_t *code; /* where the next one goes */

#define NO_REGISTER (-1)

struct place {
    int base, index;
    unsigned scale;
    int64_t displacement; /* with no register at all, an address in the translator */
};

static inline struct place at_own(const void *address) {
    return (struct place){NO_REGISTER, NO_REGISTER, 0, (int64_t)address};
}

static inline struct place at_register(int base, int64_t displacement) {
    return (struct place){base, NO_REGISTER, 0, displacement};
}

/* In the form for more than one byte, where there are two. */
enum opcode {
    ADD_TO_REGISTER = 0x03,
    OR_TO_REGISTER = 0x0b,
    AND_TO_REGISTER = 0x23,
    COMPARE = 0x3b,
    MOVE_TO_MEMORY = 0x89,
    MOVE_TO_REGISTER = 0x8b,
    LOAD_ADDRESS = 0x8d,
    MOVE_IF = 0x0f40, /* plus the condition */
    WIDEN_BYTE = 0x0fb6,
    WIDEN_WORD = 0x0fb7,
};

enum condition { IF_BELOW = 2, IF_EQUAL = 4, IF_UNEQUAL = 5, ALWAYS = 16 };

void emit_bytes(const void *bytes, size_t size);
#define EMIT(literal) emit_bytes(literal, sizeof literal - 1)

/* `size` is the operands', in bytes. */
void emit(enum opcode opcode, unsigned size, int reg, struct place place);
/* Of fewer than eight bytes too, and then with zeros above. */
void emit_load(int reg, struct place place, unsigned size);
void emit_constant(int reg, uint64_t value);
void emit_store_constant(struct place place, uint32_t value, unsigned size);

/* Returns its end, which is what `aim` takes. */
uint8_t *emit_jump(unsigned condition, const void *target);
void aim(uint8_t *jump, const void *target);

void emit_spill(int reg);
void emit_unspill(int reg);
/* These two spill and restore rax as well. */
void emit_spill_flags(void);
void emit_unspill_flags(void);
/* For code that has left with the flags, rax and rcx spilled, and won't be entered again. */
void take_back_spills(void);
