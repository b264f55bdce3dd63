/*
 * Decodes one of the program's instructions, and emits code that does the same from another
 * address.
 */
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

/*
 * Returns whether the operand is the image that FXSAVE or XSAVE writes, or FXRSTOR or XRSTOR reads.
 */
static inline bool is_state_image(const operand *each) {
    return is_memory(each) && each->size / 8 >= 512;
}

bool decode(struct instruction *instruction, uint64_t address);
bool is_indirect_branch(const struct instruction *instruction);
bool is_repeated(const struct instruction *instruction);
/* Returns the number of a general register of any width, or NO_REGISTER. */
int number_of(ZydisRegister reg);
/*
 * Returns the operand's displacement from its registers, as they are before the instruction runs.
 */
int64_t displacement_of(const struct instruction *instruction, const operand *memory);

/*
 * Emits code that puts the operand's address in rax and keeps the flags. It must precede the
 * instruction.
 */
void emit_address(const struct instruction *instruction, const operand *memory);
/* Does the same, but stores the address in `word` and keeps rax. */
void emit_capture(const struct instruction *instruction, const operand *memory, uint64_t *word);
/*
 * Copies an instruction that is not a branch, without any REP prefix. Returns the copy's address.
 */
const uint8_t *emit_copy(const struct instruction *instruction);
