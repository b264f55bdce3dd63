/* Translates the program's instructions and branches, and adds the code of the checks. */
#include "translate.h"

#include "cache.h"
#include "flows.h"
#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/digests.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/undefined.h"
#include "propagation.h"
#include "strings.h"
#include "x87.h"

#define LONGEST_BLOCK 64

uint64_t probed_address;

/* These instructions trap to the tracer in the program, so the script has their results. */
static bool is_answered(const struct instruction *instruction) {
    ZydisMnemonic mnemonic = instruction->decoded.mnemonic;
    return mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_RDTSC ||
           mnemonic == ZYDIS_MNEMONIC_RDTSCP ||
           (mnemonic == ZYDIS_MNEMONIC_CPUID && parameters.traps_cpuid);
}

/* These instructions would leave the code cache, or store where no check can follow. */
static bool is_untranslatable(const struct instruction *instruction) {
    ZydisInstructionCategory category = category_of(instruction);
    ZydisMnemonic mnemonic = instruction->decoded.mnemonic;
    return instruction->decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
           (category == ZYDIS_CATEGORY_RET && mnemonic != ZYDIS_MNEMONIC_RET) ||
           category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_SCATTER ||
           mnemonic == ZYDIS_MNEMONIC_XBEGIN || mnemonic == ZYDIS_MNEMONIC_WRFSBASE ||
           mnemonic == ZYDIS_MNEMONIC_WRGSBASE;
}

static const operand *store_of(const struct instruction *instruction) {
    FOR_EACH_OPERAND (each, instruction)
        if (parameters.hint_count && is_memory(each) && is_written(each))
            return each;
    return NULL;
}

static void emit_checks_before(const struct instruction *instruction) {
    const operand *store = store_of(instruction);
    if (parameters.taint != NO_TAINT) {
        propagate(instruction);
        follow_registers(instruction);
    }
    if (store)
        emit_capture(instruction, store, &machine.store);
}

static void emit_checks_after(const struct instruction *instruction) {
    const operand *store = store_of(instruction);
    if (!store)
        return;
    emit_spill(RAX);
    emit_store_constant(at_translator(&machine.store_size),
                        is_state_image(store) ? VECTORS_SIZE : store->size / 8u, 4);
    emit_constant(RAX, instruction->address);
    emit(MOVE_TO_MEMORY, 8, RAX, at_translator(&machine.store_instruction));
    emit(LOAD_ADDRESS, 8, RAX, at_translator(code));
    uint8_t *return_address = code;
    set_jump_target(return_address, emit_jump(ALWAYS, after_store));
    emit_unspill(RAX);
}

/*
 * Returns whether the instruction replaces all the flags just before a conditional branch. Most
 * blocks end in that way.
 */
static bool sets_last_flags(const struct instruction *instruction) {
    struct instruction following;
    switch (instruction->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_TEST:
        return decode(&following, instruction->next) &&
               category_of(&following) == ZYDIS_CATEGORY_COND_BR;
    default:
        return false;
    }
}

static void emit_plain(const struct instruction *instruction) {
    emit_checks_before(instruction);
    if (parameters.taint == TAINT_INLINE && sets_last_flags(instruction))
        flows_emit_clobbering_flags();
    if (stores_x87_state(instruction)) {
        emit_capture(instruction, instruction->operands, &machine.state_image);
        emit_exit(EXIT_STORES_STATE, instruction->address)->xsave_form = xsave_form_of(instruction);
    }
    x87_note_copy(instruction, emit_copy(instruction));
    if (stores_unpredictable_pointers(instruction))
        emit_exit(EXIT_HAS_ENVIRONMENT, instruction->address);
    /* Where cpuid can't be trapped, its result includes the number of the core that it ran on. */
    if (instruction->decoded.mnemonic == ZYDIS_MNEMONIC_CPUID)
        allow_top_byte_of(parameters.processor.core_identity);
    emit_checks_after(instruction);
}

static void emit_branch(unsigned condition, uint64_t taken, uint64_t otherwise) {
    uint8_t *first = condition == ALWAYS ? NULL : emit_jump(condition, NULL);
    link_jump(emit_jump(ALWAYS, NULL), first ? otherwise : taken);
    if (first)
        link_jump(first, taken);
}

/*
 * Emits jrcxz or a loop instruction, whose bytes without the 8-bit displacement are in `opcode`.
 * Returns the near jump that runs if the branch is taken.
 */
static uint8_t *emit_count_test(const void *opcode, size_t size) {
    emit_bytes(opcode, size);
    EMIT("\x02\xeb\x05"); /* if taken, skip a short jump that skips the near jump */
    return emit_jump(ALWAYS, NULL);
}

static void emit_repetition(const struct instruction *instruction) {
    ZydisInstructionAttributes attributes = instruction->decoded.attributes;
    uint8_t *is_done = emit_count_test("\xe3", 1);
    emit_plain(instruction);
    flows_emit(0);
    emit(LOAD_ADDRESS, 8, RCX, at_register(RCX, -1));
    emit_branch(attributes & ZYDIS_ATTRIB_HAS_REPE    ? IF_EQUAL
                : attributes & ZYDIS_ATTRIB_HAS_REPNE ? IF_UNEQUAL
                                                      : ALWAYS,
                instruction->address, instruction->next);
    link_jump(is_done, instruction->next);
}

static void emit_target(const struct instruction *instruction) {
    const operand *first = instruction->operands;
    bool returns = category_of(instruction) == ZYDIS_CATEGORY_RET;
    if (!returns && !is_memory(first))
        return emit(MOVE_TO_MEMORY, 8, number_of(first->reg.value), at_translator(&machine.target));
    emit_spill(RAX);
    if (!returns)
        emit_address(instruction, first);
    emit_load(RAX, at_register(returns ? RSP : RAX, 0), 8);
    emit(MOVE_TO_MEMORY, 8, RAX, at_translator(&machine.target));
    emit_unspill(RAX);
    if (returns)
        emit(LOAD_ADDRESS, 8, RSP,
             at_register(RSP, 8 + (uint16_t)instruction->decoded.raw.imm[0].value.u));
}

static void emit_transfer(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    uint64_t target = instruction->next + decoded->raw.imm[0].value.u;
    emit_checks_before(instruction);
    flows_emit(instruction->address); /* it is harmless to repeat a branch's flows */
    if (is_indirect_branch(instruction))
        emit_target(instruction);
    if (category_of(instruction) == ZYDIS_CATEGORY_CALL) {
        emit_spill(RAX);
        emit_constant(RAX, instruction->next);
        EMIT("\x50"); /* push rax */
        emit_unspill(RAX);
        emit_checks_after(instruction);
    }

    if (is_indirect_branch(instruction)) {
        emit_indirect_jump();
    } else if (category_of(instruction) != ZYDIS_CATEGORY_COND_BR) {
        emit_branch(ALWAYS, target, 0);
    } else if (decoded->opcode < 0xe0) {
        emit_branch(decoded->opcode & 15, target, instruction->next);
    } else {
        uint8_t *taken = emit_count_test((const void *)instruction->address, decoded->length - 1u);
        emit_branch(ALWAYS, instruction->next, 0);
        link_jump(taken, target);
    }
}

/* Returns whether the block has ended. */
static bool translate(const struct instruction *instruction) {
    bool is_transfer = instruction->decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    bool leaves = is_answered(instruction) || is_untranslatable(instruction);
    if (leaves || is_repeated(instruction) || flows_are_nearly_full())
        flows_emit(instruction->address);
    if (leaves)
        emit_exit(is_answered(instruction) ? EXIT_CALL : EXIT_UNTRANSLATABLE, instruction->address);
    else if (is_bulk_string(instruction))
        emit_exit(EXIT_STRING, instruction->address);
    else if (is_repeated(instruction))
        emit_repetition(instruction);
    else if (is_transfer)
        emit_transfer(instruction);
    /* A breakpoint needs no code. The epoch ends just after it, where the probe is. */
    else if (category_of(instruction) != ZYDIS_CATEGORY_INTERRUPT)
        emit_plain(instruction);
    return leaves || is_repeated(instruction) || is_transfer;
}

void translate_block(uint64_t address) {
    struct instruction instruction = {.next = address};
    for (int count = 0; count == 0 || (count < LONGEST_BLOCK && instruction.next != probed_address);
         count++) {
        uint64_t at = instruction.next;
        if (!decode(&instruction, at)) {
            flows_emit(at);
            emit_exit(is_readable(at) ? EXIT_UNTRANSLATABLE : EXIT_UNREADABLE, at);
            return cache_note_source(address, at + ZYDIS_MAX_INSTRUCTION_LENGTH);
        }
        if (translate(&instruction))
            return cache_note_source(address, instruction.next);
    }
    flows_emit(instruction.next);
    emit_branch(ALWAYS, instruction.next, 0);
    cache_note_source(address, instruction.next);
}

/* Leaves the flags at "equal" if the register has that value, or a placeholder in either half. */
static void emit_loose_comparison(int reg, const uint64_t *wanted) {
    static const uint32_t placeholder = PLACEHOLDER;
    static uint32_t halves[2];
    uint8_t *matches[ASC_COUNT(halves)];
    emit(COMPARE, 8, reg, at_translator(wanted));
    for (size_t i = 0; i < ASC_COUNT(halves); i++) {
        matches[i] = emit_jump(IF_EQUAL, NULL);
        emit(MOVE_TO_MEMORY, 8, reg, at_translator(halves));
        emit_load(RAX, at_translator(&halves[i]), 2);
        emit(COMPARE, 4, RAX, at_translator(&placeholder));
        emit_unspill(RAX);
    }
    for (size_t i = 0; i < ASC_COUNT(matches); i++)
        set_jump_target(matches[i], code);
}

void emit_probe(const struct registers *goal) {
    static uint64_t wanted[GENERAL_REGISTERS];
    uint8_t *misses[GENERAL_REGISTERS + 1];
    memcpy(wanted, goal->general, sizeof wanted);
    emit_spill_flags();
    emit_unspill(RAX);
    for (int reg = 0; reg < GENERAL_REGISTERS; reg++) {
        emit_loose_comparison(reg, &wanted[reg]);
        misses[reg] = emit_jump(IF_UNEQUAL, NULL);
    }
    emit_load(RAX, at_translator(&sentinel.word), 8);
    emit_load(RAX, at_register(RAX, 0), 8);
    emit(AND_TO_REGISTER, 8, RAX, at_translator(&sentinel.mask));
    emit(COMPARE, 8, RAX, at_translator(&sentinel.value));
    misses[GENERAL_REGISTERS] = emit_jump(IF_UNEQUAL, NULL);
    emit_unspill_flags();
    emit_exit(EXIT_PROBE, goal->address);
    uint8_t *continuation = emit_jump(ALWAYS, NULL);

    for (size_t i = 0; i < ASC_COUNT(misses); i++)
        set_jump_target(misses[i], code);
    emit_unspill_flags();
    set_jump_target(continuation, code);
}

void translate_last_check(uint64_t address) {
    struct instruction instruction;
    if (parameters.taint != NO_TAINT && decode(&instruction, address) &&
        is_indirect_branch(&instruction)) {
        propagate(&instruction);
        flows_emit(0);
    }
    emit_exit(EXIT_CALL, address);
}
