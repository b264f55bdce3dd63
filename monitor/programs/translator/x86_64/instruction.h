/* One of the program's instructions, and code that does what it does from another address. */
#pragma once

#include <Zydis/Zydis.h>

#include "emit.h"

typedef ZydisDecodedOperand operand;

struct instruction {
    uint64_t address, next;
    ZydisDecodedInstruction decoded;
    operand operands[ZYDIS_MAX_OPERAND_COUNT];
};

#define FOR_EACH_OPERAND(each, instruction)                                                        \
    for (const operand *each = (instruction)->operands;                                            \
         each < (instruction)->operands + (instruction)->decoded.operand_count; each++)

static inline bool is_memory(const operand *each) {
    return each->type == ZYDIS_OPERAND_TYPE_MEMORY && each->mem.type == ZYDIS_MEMOP_TYPE_MEM;
}

static inline bool is_written(const operand *each) {
    return each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
}

static inline ZydisInstructionCategory category_of(const struct instruction *instruction) {
    return instruction->decoded.meta.category;
}

/* FXSAVE, XSAVE and their counterparts. */
static inline bool is_state_image(const operand *each) {
    return is_memory(each) && each->size / 8 >= 512;
}

bool decode(struct instruction *instruction, uint64_t address);
bool is_indirect_branch(const struct instruction *instruction);
bool is_repeated(const struct instruction *instruction);
/* Of a general register of any size. */
int number_of(ZydisRegister reg);
/* From its registers, as they are before the instruction runs. */
int64_t displacement_of(const struct instruction *instruction, const operand *memory);

/* Into rax, before the instruction runs. It leaves the flags alone. */
void emit_address(const struct instruction *instruction, const operand *memory);
/* The same into a word of the translator's, with rax restored. */
void emit_capture(const struct instruction *instruction, const operand *memory, uint64_t *word);
/* The instruction itself, unless it branches. A repeated one runs once. Returns where it is. */
const uint8_t *emit_copy(const struct instruction *instruction);
