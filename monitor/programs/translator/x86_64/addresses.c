/* Emits code that saves the addresses of memory operands, and looks them up in the taint map. */
#include "addresses.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/taint/log.h"
#include "programs/translator/taint/map.h"

static uint64_t words[LOG_SLACK / 2];
size_t word_count;

/* The saved address that each register is known to hold. A NULL base means that none is known. */
static struct shadow pointees[GENERAL_REGISTERS];

uint64_t *reserve_word(void) {
    return &words[word_count++];
}

static bool is_near(uint64_t offset) {
    return offset + MAP_MARGIN <= 2 * MAP_MARGIN;
}

static bool is_plain(const struct instruction *instruction, const operand *memory) {
    return number_of(memory->mem.base) != NO_REGISTER && memory->mem.index == ZYDIS_REGISTER_NONE &&
           instruction->decoded.address_width == 64 && memory->mem.segment != ZYDIS_REGISTER_FS &&
           memory->mem.segment != ZYDIS_REGISTER_GS;
}

struct shadow note_address(const struct instruction *instruction, const operand *memory) {
    uint64_t distance = (uint64_t)displacement_of(instruction, memory), *word;
    if (!is_plain(instruction, memory) || !is_near(distance)) {
        word = reserve_word();
        emit_capture(instruction, memory, word);
        return (struct shadow){.base = word};
    }
    int reg = number_of(memory->mem.base);
    if (!pointees[reg].base || !is_near(pointees[reg].offset + distance)) {
        word = reserve_word();
        emit(MOVE_TO_MEMORY, 8, reg, at_translator(word));
        pointees[reg] = (struct shadow){.base = word};
    }
    return offset_by(pointees[reg], distance);
}

static void forget_registers(void) {
    for (size_t reg = 0; reg < GENERAL_REGISTERS; reg++)
        pointees[reg].base = NULL;
}

void follow_registers(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    int64_t step = decoded->mnemonic == ZYDIS_MNEMONIC_PUSH  ? -decoded->operand_width / 8
                   : decoded->mnemonic == ZYDIS_MNEMONIC_POP ? decoded->operand_width / 8
                                                             : 0;
    /* The decoder doesn't list all the pointer registers that string instructions change. */
    if (category_of(instruction) == ZYDIS_CATEGORY_STRINGOP)
        forget_registers();
    pointees[RSP].offset += (uint64_t)step;
    FOR_EACH_OPERAND (each, instruction) {
        int reg =
            each->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(each->reg.value) : NO_REGISTER;
        bool is_step = step && each->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
        if (reg != NO_REGISTER && is_written(each) && !is_step)
            pointees[reg].base = NULL;
    }
}

void release_words(void) {
    word_count = 0;
    forget_registers();
}

void emit_lookup(const uint64_t *base) {
    emit(LOAD_ADDRESS, 8, RCX, at_translator(views));
    emit_load(RAX, at_translator((const uint8_t *)base + REGION_BITS / 8), 2);
    emit_load(RAX, at_indexed(RCX, RAX, sizeof *views, 0), 8);
    emit_load(RCX, at_translator(base), REGION_BITS / 8);
    emit(LOAD_ADDRESS, 8, RCX, at_indexed(RCX, RAX, 1, 0));
}

struct place place_of(struct shadow shadow) {
    return shadow.base ? at_register(RCX, (int64_t)shadow.offset)
                       : at_translator((uint8_t *)FIRST_VIEW + shadow.offset);
}
