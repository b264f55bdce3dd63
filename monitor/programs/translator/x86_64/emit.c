/* Encodes x86-64 instructions. Volume 2, chapter 2 of Intel's manual gives their format. */
#include "emit.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"

#define MOVE_CONSTANT_TO_MEMORY 0xc7
#define REX 0x40
#define HAS_SIB 4
#define NO_BASE 5
#define OVERFLOW_FLAG 0x800

uint8_t *code;

void emit_bytes(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        code[i] = ((const uint8_t *)bytes)[i];
    code += size;
}

static void emit_number(uint64_t number, size_t size) {
    memcpy(code, &number, sizeof number);
    code += size;
}

/* Emits a ModR/M or a SIB byte. Both have fields of two, three and three bits. */
static void emit_fields(int high, int middle, int low) {
    emit_number((uint64_t)(high << 6 | (middle & 7) << 3 | (low & 7)), 1);
}

/*
 * `trailer_size` counts the instruction's bytes after the operand, which rip-relative addressing
 * must include.
 */
static void emit_operand(int reg, struct place place, size_t trailer_size) {
    int64_t displacement = place.displacement;
    if (place.base == NO_REGISTER && place.index == NO_REGISTER) {
        emit_fields(0, reg, NO_BASE);
        return emit_number((uint64_t)(displacement - (int64_t)(code + 4 + trailer_size)), 4);
    }
    bool is_short = place.base != NO_REGISTER && displacement == (int8_t)displacement;
    bool has_sib = place.index != NO_REGISTER || (place.base & 7) == RSP;
    emit_fields(place.base == NO_REGISTER ? 0
                : is_short                ? 1
                                          : 2,
                reg, has_sib ? HAS_SIB : place.base);
    if (has_sib)
        emit_fields(place.index == NO_REGISTER ? 0 : __builtin_ctz(place.scale),
                    place.index == NO_REGISTER ? RSP : place.index,
                    place.base == NO_REGISTER ? NO_BASE : place.base);
    emit_number((uint64_t)displacement, is_short ? 1 : 4);
}

static void emit_opcode(unsigned opcode, unsigned size, int reg, struct place place) {
    int rex = (size == 8) << 3 | (reg >= R8) << 2 | (place.index >= R8) << 1 | (place.base >= R8);
    if (size == 2)
        EMIT("\x66");
    emit_number((uint64_t)(REX | rex), rex != 0);
    emit_number(opcode >> 8, opcode > UINT8_MAX);
    emit_number(opcode - (size == 1), 1);
}

void emit(enum opcode opcode, unsigned size, int reg, struct place place) {
    emit_opcode(opcode, size, reg, place);
    emit_operand(reg, place, 0);
}

void emit_load(int reg, struct place place, unsigned size) {
    emit(size == 1   ? WIDEN_BYTE
         : size == 2 ? WIDEN_WORD
                     : MOVE_TO_REGISTER,
         size < 4 ? 4 : size, reg, place);
}

void emit_constant(int reg, uint64_t value) {
    unsigned size = value > UINT32_MAX ? 8 : 4;
    emit_opcode(0xb8u + (reg & 7), size, 0, at_register(reg, 0));
    emit_number(value, size);
}

void emit_store_constant(struct place place, uint32_t value, unsigned size) {
    emit_opcode(MOVE_CONSTANT_TO_MEMORY, size, 0, place);
    emit_operand(0, place, smaller(size, 4));
    emit_number(value, smaller(size, 4));
}

uint8_t *emit_jump(unsigned condition, const void *target) {
    emit_number(condition == ALWAYS ? 0xe9 : 0x800f + (condition << 8),
                condition == ALWAYS ? 1 : 2);
    code += 4;
    set_jump_target(code, target);
    return code;
}

void set_jump_target(uint8_t *jump, const void *target) {
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)jump);
    memcpy(jump - sizeof distance, &distance, sizeof distance);
}

void emit_spill(int reg) {
    emit(MOVE_TO_MEMORY, 8, reg, at_translator(&machine.spills[reg]));
}

void emit_unspill(int reg) {
    emit_load(reg, at_translator(&machine.spills[reg]), 8);
}

void emit_spill_flags(void) {
    emit_spill(RAX);
    EMIT("\x9f\x0f\x90\xc0"); /* lahf; seto al */
    emit(MOVE_TO_MEMORY, 4, RAX, at_translator(&machine.spilled_flags));
}

void emit_unspill_flags(void) {
    emit_load(RAX, at_translator(&machine.spilled_flags), 4);
    EMIT("\x04\x7f\x9e"); /* add al, 127; sahf */
    emit_unspill(RAX);
}

void restore_spilled_registers(void) {
    struct registers *now = &machine.registers;
    uint64_t overflow = (machine.spilled_flags & 1) * OVERFLOW_FLAG,
             low = (uint8_t)(machine.spilled_flags >> 8);
    now->general[RAX] = machine.spills[RAX];
    now->general[RCX] = machine.spills[RCX];
    now->flags = (now->flags & ~(uint64_t)(OVERFLOW_FLAG | UINT8_MAX)) | overflow | low;
}
