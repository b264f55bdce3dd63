#include "x87.h"

#include "clone.h"
#include "machine.h"

#define OPCODE_IN_IMAGE 6
#define ADDRESS_IN_IMAGE 8
#define LARGEST_NUMBER 10

static struct identity {
    uint64_t address;
    uint16_t opcode;
} originals[MOST_X87_COPIES], copies[MOST_X87_COPIES];
size_t x87_copy_count;

/* As FNSTENV stores it. machine.S loads it again while `x87_is_rescued`. */
struct {
    uint32_t control, status, tags, address;
    uint16_t segment, opcode;
    uint32_t operand, operand_segment;
} x87_environment;
bool x87_is_rescued;

static bool is_x87(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode >> 3 == 0xd8 >> 3;
}

static struct identity identity_at(uint64_t address, const ZydisDecodedInstruction *decoded) {
    uint8_t modrm = ((const uint8_t *)address)[decoded->raw.modrm.offset];
    return (struct identity){address, (uint16_t)((decoded->opcode & 7) << 8 | modrm)};
}

void x87_note_copy(const struct instruction *instruction, const uint8_t *copy) {
    if (!is_x87(instruction))
        return;
    originals[x87_copy_count] = identity_at(instruction->address, &instruction->decoded);
    copies[x87_copy_count++] = identity_at((uint64_t)copy, &instruction->decoded);
}

bool stores_x87_state(const struct instruction *instruction) {
    const operand *first = instruction->operands;
    return instruction->decoded.operand_count && is_memory(first) && is_written(first) &&
           (is_state_image(first) || (is_x87(instruction) && first->size / 8 > LARGEST_NUMBER));
}

void x87_rescue_pointers(void) {
    if (!x87_copy_count && !x87_is_rescued)
        return;
    __asm__ volatile("fnstenv %0" : "=m"(x87_environment));
    x87_is_rescued = x87_environment.address && !*(uint64_t *)&machine.vectors[ADDRESS_IN_IMAGE];
}

/* FLDENV keeps only the lower half of an address. */
void x87_name_original(void) {
    uint64_t *address = (uint64_t *)&machine.vectors[ADDRESS_IN_IMAGE];
    uint16_t *opcode = (uint16_t *)&machine.vectors[OPCODE_IN_IMAGE];
    for (size_t i = 0; i < x87_copy_count; i++)
        if (*address == copies[i].address || *address == (uint32_t)copies[i].address) {
            *address = originals[i].address;
            *opcode = *opcode == copies[i].opcode ? originals[i].opcode : *opcode;
        } else if (x87_is_rescued && x87_environment.address == (uint32_t)copies[i].address) {
            x87_environment.address = (uint32_t)originals[i].address;
            x87_environment.opcode = originals[i].opcode;
            return;
        }
}
