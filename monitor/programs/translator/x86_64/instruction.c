/* Decodes the program's instructions with Zydis, and copies them into the code cache. */
#include "instruction.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"

bool decode(struct instruction *instruction, uint64_t address) {
    static ZydisDecoder decoder;
    static bool is_ready;
    if (!is_ready)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    is_ready = true;

    uint64_t end = address + ZYDIS_MAX_INSTRUCTION_LENGTH;
    ZydisDecoderContext context;
    ZydisDecodedInstruction *decoded = &instruction->decoded;
    if (!is_readable(address) ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(
            &decoder, &context, (const void *)address,
            (is_readable(end - 1) ? end : page_of(end)) - address, decoded)) ||
        ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &context, decoded, instruction->operands,
                                               decoded->operand_count)))
        return false;
    instruction->address = address;
    instruction->next = address + decoded->length;
    return true;
}

bool is_indirect_branch(const struct instruction *instruction) {
    return instruction->decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR &&
           !instruction->decoded.raw.imm[0].is_relative;
}

bool is_repeated(const struct instruction *instruction) {
    return category_of(instruction) == ZYDIS_CATEGORY_STRINGOP &&
           instruction->decoded.attributes &
               (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

int number_of(ZydisRegister reg) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? (int)(whole - ZYDIS_REGISTER_RAX)
               : NO_REGISTER;
}

static bool is_relative(const operand *each) {
    return each->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (each->mem.base == ZYDIS_REGISTER_RIP || each->mem.base == ZYDIS_REGISTER_EIP);
}

/* A push stores below the stack pointer, and a pop computes its target after rsp has moved. */
static int64_t stack_shift(const struct instruction *instruction, const operand *memory) {
    bool is_hidden = memory->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    if (memory->mem.base != ZYDIS_REGISTER_RSP || !is_written(memory))
        return 0;
    return is_hidden                                        ? -memory->size / 8
           : category_of(instruction) == ZYDIS_CATEGORY_POP ? memory->size / 8
                                                            : 0;
}

int64_t displacement_of(const struct instruction *instruction, const operand *memory) {
    return memory->mem.disp.value + stack_shift(instruction, memory);
}

void emit_address(const struct instruction *instruction, const operand *memory) {
    const struct registers *registers = &machine.registers;
    uint64_t segment = memory->mem.segment == ZYDIS_REGISTER_FS   ? registers->fs_base
                       : memory->mem.segment == ZYDIS_REGISTER_GS ? registers->gs_base
                                                                  : 0;
    struct place place = at_indexed(number_of(memory->mem.base), number_of(memory->mem.index),
                                    memory->mem.scale, displacement_of(instruction, memory));
    /* Linkers pad calls with the address-size prefix, which doesn't apply to the stack. */
    bool is_short = instruction->decoded.address_width == 32 && place.base != RSP;
    if (place.base == NO_REGISTER && place.index == NO_REGISTER) {
        uint64_t offset =
            (is_relative(memory) ? instruction->next : 0) + (uint64_t)place.displacement;
        return emit_constant(RAX, segment + (is_short ? (uint32_t)offset : offset));
    }
    emit(LOAD_ADDRESS, is_short ? 4 : 8, RAX, place);
    if (segment) {
        emit_spill(RCX);
        emit_constant(RCX, segment);
        emit(LOAD_ADDRESS, 8, RAX, at_indexed(RAX, RCX, 1, 0));
        emit_unspill(RCX);
    }
}

void emit_capture(const struct instruction *instruction, const operand *memory, uint64_t *word) {
    emit_spill(RAX);
    emit_address(instruction, memory);
    emit(MOVE_TO_MEMORY, 8, RAX, at_translator(word));
    emit_unspill(RAX);
}

static bool uses(const struct instruction *instruction, int reg) {
    FOR_EACH_OPERAND (each, instruction)
        if (each->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(each->reg.value) == reg
            : each->type == ZYDIS_OPERAND_TYPE_MEMORY ? number_of(each->mem.base) == reg
                                                      : false)
            return true;
    return false;
}

/*
 * Returns the prefix's B bit, which selects r8 to r15 as the base. A rip-relative operand ignores
 * it.
 */
static bool has_high_base(const ZydisDecodedInstruction *decoded) {
    switch (decoded->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return !decoded->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return !decoded->raw.evex.B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !decoded->raw.xop.B;
    default:
        return decoded->raw.rex.B;
    }
}

/*
 * Copies a rip-relative instruction with an unused register in place of rip. The length stays the
 * same.
 */
static const uint8_t *emit_relative(const struct instruction *instruction) {
    static uint64_t spill;
    int reg = has_high_base(&instruction->decoded) ? R8 + RDI : RDI;
    while ((reg & 7) == RSP || uses(instruction, reg))
        reg--;
    emit(MOVE_TO_MEMORY, 8, reg, at_translator(&spill));
    emit_constant(reg, instruction->next);
    uint8_t *copy = code, *modrm = code + instruction->decoded.raw.modrm.offset;
    emit_bytes((const void *)instruction->address, instruction->decoded.length);
    *modrm = (uint8_t)(0x80 | (*modrm & 0x38) | (reg & 7));
    emit_load(reg, at_translator(&spill), 8);
    return copy;
}

const uint8_t *emit_copy(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    const uint8_t *bytes = (const uint8_t *)instruction->address, *copy = code;
    FOR_EACH_OPERAND (each, instruction)
        if (is_relative(each))
            return emit_relative(instruction);
    for (unsigned i = 0; i < decoded->length; i++)
        if (!is_repeated(instruction) || i >= decoded->raw.prefix_count || (bytes[i] | 1) != 0xf3)
            *code++ = bytes[i];
    return copy;
}
