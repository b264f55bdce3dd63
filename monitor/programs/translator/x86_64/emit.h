/*
 * Emits the few instructions that instrumentation is made of. Zydis's encoder is too slow for this.
 */
#pragma once

#include "shared/translation/protocol.h"

extern uint8_t *code; /* where the next instruction goes */

#define NO_REGISTER (-1)

/* A memory operand: base + index * scale + displacement. */
struct place {
    int base, index;
    unsigned scale;
    int64_t displacement; /* without a base or an index, an address in the translator */
};

static inline struct place at_translator(const void *address) {
    return (struct place){
        .base = NO_REGISTER, .index = NO_REGISTER, .displacement = (int64_t)address};
}

static inline struct place at_register(int base, int64_t displacement) {
    return (struct place){.base = base, .index = NO_REGISTER, .displacement = displacement};
}

static inline struct place at_indexed(int base, int index, unsigned scale, int64_t displacement) {
    return (struct place){
        .base = base, .index = index, .scale = scale, .displacement = displacement};
}

/* These opcodes are for operands of two or more bytes. The opcode for one byte is one less. */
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

/* Emits an instruction on a register and a memory operand, each of `size` bytes. */
void emit(enum opcode opcode, unsigned size, int reg, struct place place);
/* Emits a load of 1, 2, 4 or 8 bytes that is zero-extended to the whole register. */
void emit_load(int reg, struct place place, unsigned size);
void emit_constant(int reg, uint64_t value);
void emit_store_constant(struct place place, uint32_t value, unsigned size);

/* Returns the address after the jump, which set_jump_target takes as `jump`. */
uint8_t *emit_jump(unsigned condition, const void *target);
void set_jump_target(uint8_t *jump, const void *target);

/* These two save and restore rax, rcx or rdx, so that instrumentation can borrow the register. */
void emit_spill(int reg);
void emit_unspill(int reg);
/* These two spill and restore rax as well. */
void emit_spill_flags(void);
void emit_unspill_flags(void);
/*
 * Copies the spilled flags, rax and rcx into `machine.registers`. This is for code that has exited
 * with them spilled, and won't be resumed.
 */
void restore_spilled_registers(void);
