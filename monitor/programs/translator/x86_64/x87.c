/* Maps translated x87 instructions back to their originals in the saved x87 state. */
#include "x87.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/undefined.h"

#define OPCODE_IN_IMAGE 6
#define ADDRESS_IN_IMAGE 8
#define REGISTERS_IN_IMAGE 32
#define REGISTERS_SIZE 128
#define POINTERS_IN_ENVIRONMENT 12
#define POINTERS_SIZE 14 /* the instruction's address and opcode, and its operand's address */
#define LARGEST_NUMBER 10

static struct identity {
    uint64_t address;
    uint16_t opcode;
} originals[MAX_X87_COPIES], copies[MAX_X87_COPIES];
size_t x87_copy_count;

/* Whether this clone has translated an instruction whose address the x87 unit remembers. */
static bool has_computed;

static bool is_x87(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode >> 3 == 0xd8 >> 3;
}

static struct identity identity_at(uint64_t address, const ZydisDecodedInstruction *decoded) {
    uint8_t modrm = ((const uint8_t *)address)[decoded->raw.modrm.offset];
    return (struct identity){.address = address,
                             .opcode = (uint16_t)((decoded->opcode & 7) << 8 | modrm)};
}

static bool only_controls(const struct instruction *instruction) {
    ZydisMnemonic mnemonic = instruction->decoded.mnemonic;
    return mnemonic == ZYDIS_MNEMONIC_FNSTENV || mnemonic == ZYDIS_MNEMONIC_FLDENV ||
           mnemonic == ZYDIS_MNEMONIC_FNSTCW || mnemonic == ZYDIS_MNEMONIC_FLDCW ||
           mnemonic == ZYDIS_MNEMONIC_FNSTSW || mnemonic == ZYDIS_MNEMONIC_FNCLEX;
}

void x87_note_copy(const struct instruction *instruction, const uint8_t *copy) {
    if (!is_x87(instruction))
        return;
    has_computed |= !only_controls(instruction);
    originals[x87_copy_count] = identity_at(instruction->address, &instruction->decoded);
    copies[x87_copy_count++] = identity_at((uint64_t)copy, &instruction->decoded);
}

bool stores_x87_state(const struct instruction *instruction) {
    const operand *first = instruction->operands;
    return instruction->decoded.operand_count && is_memory(first) && is_written(first) &&
           (is_state_image(first) || (is_x87(instruction) && first->size / 8 > LARGEST_NUMBER));
}

/* FLDENV keeps only the lower half of an address. */
void x87_restore_original_address(void) {
    uint64_t *address = (uint64_t *)&machine.vectors[ADDRESS_IN_IMAGE];
    uint16_t *opcode = (uint16_t *)&machine.vectors[OPCODE_IN_IMAGE];
    for (size_t i = 0; i < x87_copy_count; i++)
        if (*address == copies[i].address || *address == (uint32_t)copies[i].address) {
            *address = originals[i].address;
            *opcode = *opcode == copies[i].opcode ? originals[i].opcode : *opcode;
        }
}

bool stores_unpredictable_pointers(const struct instruction *instruction) {
    return parameters.processor.forgets_x87_pointers && is_x87(instruction) &&
           instruction->decoded.operand_width != 16 && stores_x87_state(instruction);
}

/* If the program has never used the x87 unit, the pointers are certainly zero, and can stay. */
void x87_replace_pointers(uint64_t environment) {
    static const uint8_t unused[REGISTERS_SIZE];
    if (has_computed || memcmp(&machine.vectors[REGISTERS_IN_IMAGE], unused, sizeof unused) != 0)
        store_placeholders(environment + POINTERS_IN_ENVIRONMENT, POINTERS_SIZE);
}
