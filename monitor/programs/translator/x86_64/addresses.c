#include "addresses.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/taint/log.h"
#include "programs/translator/taint/map.h"

static uint64_t words[LOG_SLACK / 2];
size_t word_count;

/* Where each register points. */
static struct spot pointees[GENERAL_REGISTERS];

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

struct spot note_address(const struct instruction *instruction, const operand *memory) {
    uint64_t distance = (uint64_t)displacement_of(instruction, memory), *word;
    if (!is_plain(instruction, memory) || !is_near(distance)) {
        emit_capture(instruction, memory, word = reserve_word());
        return (struct spot){word, 0};
    }
    int reg = number_of(memory->mem.base);
    if (!pointees[reg].base || !is_near(pointees[reg].offset + distance)) {
        emit(MOVE_TO_MEMORY, 8, reg, at_own(word = reserve_word()));
        pointees[reg] = (struct spot){word, 0};
    }
    return past(pointees[reg], distance);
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
    /* The decoder doesn't list the pointers that some of these move. */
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
    emit(LOAD_ADDRESS, 8, RCX, at_own(windows));
    emit_load(RAX, at_own((const uint8_t *)base + REGION_BITS / 8), 2);
    emit_load(RAX, (struct place){RCX, RAX, sizeof *windows, 0}, 8);
    emit_load(RCX, at_own(base), REGION_BITS / 8);
    emit(LOAD_ADDRESS, 8, RCX, (struct place){RCX, RAX, 1, 0});
}

struct place place_of(struct spot spot) {
    return spot.base ? at_register(RCX, (int64_t)spot.offset)
                     : at_own((uint8_t *)FIRST_WINDOW + spot.offset);
}
