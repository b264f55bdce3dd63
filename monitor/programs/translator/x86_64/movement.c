/* Runs an instruction on test patterns, and finds the source of each byte of its result. */
#include "movement.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"

#define ROW_SIZE 64
#define TRIALS 32
#define MIXER 0x9e3779b97f4a7c15

typedef uint8_t column[TRIALS]; /* the values of one byte in all the trials */

static column inputs[TEST_ROWS * ROW_SIZE];

/* A cache of the results, indexed by a hash of the instruction's shape. */
static struct known {
    uint64_t shape;
    bool only_moves;
    struct movement movement;
} known[1024];

/*
 * Random values alone would hide what comparisons and shifts by a register depend on. So each row
 * is all zeros in one trial, all rows are ones in another, and all rows are equal in a third.
 */
static void choose_inputs(void) {
    enum { ONES = TEST_ROWS, ALIKE };
    uint64_t state = 1;
    for (size_t at = 0; at < ASC_COUNT(inputs); at++) {
        for (size_t trial = 0; trial < TRIALS; trial++) {
            state = state * MIXER + 1;
            inputs[at][trial] = (uint8_t)(state >> 56);
        }
        inputs[at][at / ROW_SIZE] = 0;
        inputs[at][ONES] = UINT8_MAX;
        inputs[at][ALIKE] = inputs[at % ROW_SIZE][ALIKE];
    }
}

static ZydisRegisterClass class_of(const operand *each) {
    return each->type == ZYDIS_OPERAND_TYPE_REGISTER ? ZydisRegisterGetClass(each->reg.value)
                                                     : ZYDIS_REGCLASS_INVALID;
}

static bool is_vector(ZydisRegisterClass class) {
    return class >= ZYDIS_REGCLASS_XMM && class <= ZYDIS_REGCLASS_ZMM;
}

static bool is_general(ZydisRegisterClass class) {
    return class >= ZYDIS_REGCLASS_GPR8 && class <= ZYDIS_REGCLASS_GPR64;
}

/* An operand's row is the position of the first operand that names the same register. */
static unsigned row_of(const struct instruction *instruction, const operand *each) {
    const operand *first = instruction->operands;
    ZydisRegisterClass class = class_of(each);
    while (first != each &&
           !(is_vector(class)
                 ? is_vector(class_of(first)) &&
                       ZydisRegisterGetId(first->reg.value) == ZydisRegisterGetId(each->reg.value)
                 : class && class_of(first) && first->reg.value == each->reg.value))
        first++;
    return (unsigned)(first - instruction->operands);
}

/*
 * Returns a hash of all that the instruction's behaviour depends on, or zero if the instruction
 * can't be tested: it has implicit operands or a mask, for example.
 */
static uint64_t shape_of(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    bool has_vector = false;
    uint64_t shape = decoded->mnemonic << 16 | decoded->encoding << 8 | decoded->avx.broadcast.mode;
    if (decoded->operand_count != decoded->operand_count_visible ||
        decoded->avx.mask.mode > ZYDIS_MASK_MODE_DISABLED)
        return 0;
    FOR_EACH_OPERAND (each, instruction) {
        ZydisRegisterClass class = class_of(each);
        bool is_number = each->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
        bool has_row = is_vector(class) || is_general(class) || is_memory(each);
        if (is_written(each) != (each == instruction->operands) ||
            (has_row ? each->id >= TEST_ROWS
                     : !is_number && each->encoding != ZYDIS_OPERAND_ENCODING_MASK))
            return 0;
        has_vector |= is_vector(class);
        shape = (shape ^ shape >> 32) * MIXER +
                (is_number ? each->imm.value.u
                           : class << 24 | (unsigned)each->size << 8 | row_of(instruction, each));
    }
    return has_vector || category_of(instruction) == ZYDIS_CATEGORY_DATAXFER ? shape : 0;
}

/* Encodes the instruction again with the test's registers as its operands, followed by `ret`. */
static bool encode_for_test(const struct instruction *instruction, uint8_t *bytes) {
    static const uint8_t general_rows[TEST_ROWS] = {RAX, RCX, RDX, R8};
    ZydisEncoderRequest request;
    ZyanUSize length = ZYDIS_MAX_INSTRUCTION_LENGTH;
    if (ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(
            &instruction->decoded, instruction->operands, instruction->decoded.operand_count,
            &request)))
        return false;
    request.prefixes = 0;
    request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    FOR_EACH_OPERAND (each, instruction) {
        ZydisEncoderOperand *tried = &request.operands[each->id];
        ZydisRegisterClass class = class_of(each);
        uint8_t row = (uint8_t)row_of(instruction, each);
        if (is_vector(class) || is_general(class))
            tried->reg.value =
                ZydisRegisterEncode(class, is_vector(class) ? row : general_rows[row]);
        if (is_memory(each))
            tried->mem = (struct ZydisEncoderOperandMem_){.base = ZYDIS_REGISTER_RDI,
                                                          .size = tried->mem.size};
    }
    if (ZYAN_FAILED(ZydisEncoderEncodeInstruction(&request, bytes, &length)))
        return false;
    bytes[length] = 0xc3; /* ret */
    return true;
}

static uint8_t *place_in(struct test_state *test_state, const operand *each, unsigned row) {
    return is_memory(each)              ? test_state->memory
           : is_general(class_of(each)) ? (uint8_t *)&test_state->general[row]
                                        : test_state->vectors[row];
}

static unsigned size_in_test(const operand *each, unsigned vector_size) {
    return is_vector(class_of(each))                        ? vector_size
           : is_general(class_of(each)) && each->size >= 32 ? sizeof(uint64_t)
                                                            : each->size / 8u;
}

/*
 * Finds the input byte that equals `result` in every trial. Returns false if the byte is computed.
 */
static bool find_source(const column result, int16_t *from) {
    *from = CONSTANT;
    if (memcmp(result, result + 1, TRIALS - 1) == 0)
        return true;
    while (++*from < (int16_t)ASC_COUNT(inputs))
        if (inputs[*from][TRIALS - 1] == result[TRIALS - 1] &&
            memcmp(inputs[*from], result, TRIALS) == 0)
            return true;
    return false;
}

static bool test_instruction(const struct instruction *instruction, struct movement *movement) {
    static _Alignas(ASC_PAGE_SIZE) uint8_t bytes[ASC_PAGE_SIZE];
    ZydisInstructionEncoding encoding = instruction->decoded.encoding;
    unsigned vector_size = encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ? 16
                           : encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ? 64
                                                                         : 32;
    movement->size = size_in_test(instruction->operands, vector_size);
    if (movement->size > ROW_SIZE || !encode_for_test(instruction, bytes))
        return false;

    column results[ROW_SIZE];
    for (size_t trial = 0; trial < TRIALS; trial++) {
        struct test_state test_state = {0};
        FOR_EACH_OPERAND (each, instruction)
            if (each->id < TEST_ROWS && row_of(instruction, each) == each->id) {
                uint8_t *place = place_in(&test_state, each, each->id);
                for (unsigned i = 0; i < smaller(size_in_test(each, vector_size), ROW_SIZE); i++)
                    place[i] = inputs[each->id * ROW_SIZE + i][trial];
            }
        if (vector_size == 16)
            run_with_xmm(&test_state, bytes);
        else if (vector_size == 32)
            run_with_ymm(&test_state, bytes);
        else
            run_with_zmm(&test_state, bytes);
        const uint8_t *result = place_in(&test_state, instruction->operands, 0);
        for (unsigned i = 0; i < movement->size; i++)
            results[i][trial] = result[i];
    }
    for (unsigned i = 0; i < movement->size; i++)
        if (!find_source(results[i], &movement->from[i]))
            return false;
    return true;
}

const struct movement *movement_of(const struct instruction *instruction) {
    static bool has_inputs;
    uint64_t shape = shape_of(instruction);
    if (!shape)
        return NULL;
    if (!has_inputs) {
        choose_inputs();
        has_inputs = true;
    }
    struct known *entry = &known[(shape * MIXER >> 32) % ASC_COUNT(known)];
    if (entry->shape != shape) {
        entry->shape = shape;
        entry->only_moves = test_instruction(instruction, &entry->movement);
    }
    return entry->only_moves ? &entry->movement : NULL;
}
