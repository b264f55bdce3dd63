/* Chooses the taint rule for each instruction, and expresses it as flows. */
#include "propagation.h"

#include "masks.h"
#include "movement.h"
#include "parts.h"
#include "programs/translator/clone/clone.h"

#define XMM_IN_IMAGE 160

static const struct shadow scratch = {.offset = SCRATCH};

static void fill(enum record_kind kind, struct shadow to, unsigned size) {
    for (unsigned at = 0, piece; at < size; at += piece) {
        piece = piece_of(size - at);
        flows_add(kind, 0, offset_by(to, at), piece, false);
    }
}

/* One side must be a register that a record can name. */
static void copy(struct shadow to, struct shadow from, unsigned size) {
    for (unsigned at = 0, piece; at < size; at += piece) {
        bool loads = !to.base && is_nameable(to.offset + at);
        piece = piece_of(size - at);
        flows_add(loads ? LOAD : STORE, (unsigned)(loads ? to : from).offset + at,
                  offset_by(loads ? from : to, at), piece, false);
    }
}

static void copy_to_part(const struct parts *parts, struct part *target, struct shadow from) {
    struct shadow to = shadow_of(parts, target);
    if (is_general_part(target))
        return flows_add(LOAD, (unsigned)to.offset, from, target->size, is_widened(target));
    if (to.base && from.base) {
        copy(scratch, from, target->size);
        from = scratch;
    }
    copy(to, from, target->size);
}

/* Only SSE leaves the rest of a vector register as it was. */
static void clear_above(const struct parts *parts, const struct part *target, unsigned size) {
    if (is_vector_part(target) &&
        parts->instruction->decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        fill(CLEAR, offset_by(target->shadow, size), WIDEST - size);
}

static void fill_targets(const struct parts *parts, enum record_kind kind) {
    for (size_t i = 0; i < parts->target_count; i++) {
        struct part *target = parts->targets[i];
        fill(kind, shadow_of(parts, target), is_widened(target) ? 8 : target->size);
        clear_above(parts, target, target->size);
    }
}

/*
 * Consecutive bytes of a movement's result that are constant, or come from consecutive source
 * bytes.
 */
struct run {
    unsigned at, size;
    struct part *source; /* NULL for constants */
    unsigned source_at;
};

static struct run run_at(struct parts *parts, const struct movement *movement, unsigned at) {
    int first = movement->from[at];
    struct run run = {.at = at,
                      .size = 1,
                      .source = first == CONSTANT ? NULL : &parts->all[first / WIDEST],
                      .source_at = (unsigned)first % WIDEST};
    while (at + run.size < movement->size && (!run.source || run.source_at + run.size < WIDEST) &&
           movement->from[at + run.size] == first + (run.source ? (int)run.size : 0))
        run.size++;
    run.source = run.source && run.source->size ? run.source : NULL;
    return run;
}

static void move_run(struct parts *parts, struct shadow to, struct run run) {
    if (run.source)
        copy(offset_by(to, run.at), offset_by(shadow_of(parts, run.source), run.source_at),
             run.size);
    else
        fill(CLEAR, offset_by(to, run.at), run.size);
}

/*
 * Nearly every movement copies one run, and perhaps clears the rest, which needs no scratch space.
 * Returns false, without adding a flow, for any other movement.
 */
static bool moves_directly(struct parts *parts, const struct movement *movement) {
    struct part *target = parts->all;
    struct run first = run_at(parts, movement, 0), rest = {0};
    if (first.size < movement->size)
        rest = run_at(parts, movement, first.size);
    if (first.size + rest.size < movement->size || first.size != piece_of(first.size) ||
        rest.source || (first.source == target && first.source_at) ||
        (is_memory(target->operand) && first.source &&
         !is_nameable(first.source->shadow.offset + first.source_at)))
        return false;
    if (is_general_part(target) && first.source && movement->size == 8) {
        flows_add(LOAD, (unsigned)target->shadow.offset,
                  offset_by(shadow_of(parts, first.source), first.source_at), first.size,
                  first.size < 8);
    } else {
        move_run(parts, shadow_of(parts, target), first);
        move_run(parts, shadow_of(parts, target), rest);
    }
    return true;
}

static void move(struct parts *parts, const struct movement *movement) {
    if (!moves_directly(parts, movement)) {
        struct run run;
        for (unsigned at = 0; at < movement->size; at += run.size) {
            run = run_at(parts, movement, at);
            move_run(parts, scratch, run);
        }
        copy(shadow_of(parts, parts->all), scratch, movement->size);
    }
    clear_above(parts, parts->all, movement->size);
}

/*
 * For cmov, the condition selects where the taint is copied from: the source, or the target itself.
 */
static void move_conditionally(struct parts *parts) {
    static const uint64_t locations[] = {0,  8,  16, 24, 32, 40,  48,  56,
                                         64, 72, 80, 88, 96, 104, 112, 120};
    const struct instruction *instruction = parts->instruction;
    struct part *target = &parts->all[0], *source = &parts->all[1];
    uint64_t *word = reserve_word();
    emit_spill(RAX);
    if (is_memory(source->operand))
        emit_address(instruction, source->operand);
    else
        emit_constant(RAX, source->shadow.offset);
    emit(MOVE_IF + ((instruction->decoded.opcode & 15) ^ 1), 8, RAX,
         at_translator(&locations[target->shadow.offset / 8]));
    emit(MOVE_TO_MEMORY, 8, RAX, at_translator(word));
    emit_unspill(RAX);
    copy_to_part(parts, target, (struct shadow){.base = word});
}

static bool is_masked_move(const struct parts *parts) {
    const ZydisDecodedInstruction *decoded = &parts->instruction->decoded;
    bool duplicates = decoded->mnemonic == ZYDIS_MNEMONIC_VMOVDDUP ||
                      decoded->mnemonic == ZYDIS_MNEMONIC_VMOVSHDUP ||
                      decoded->mnemonic == ZYDIS_MNEMONIC_VMOVSLDUP;
    return decoded->avx.mask.mode > ZYDIS_MASK_MODE_DISABLED && !duplicates &&
           decoded->operand_count == 3 && parts->all[0].size == parts->all[2].size &&
           parts->all[0].operand->size == parts->all[2].operand->size;
}

static void move_masked(struct parts *parts) {
    const ZydisDecodedInstructionAvx *avx = &parts->instruction->decoded.avx;
    struct part *target = &parts->all[0], *source = &parts->all[2];
    const operand *shape = target->operand;
    emit_masked_move(
        &(struct masked_move){.to = shadow_of(parts, target),
                              .from = shadow_of(parts, source),
                              .element_size = (uint8_t)(shape->element_size / 8),
                              .element_count = (uint8_t)shape->element_count,
                              .clears_others = avx->mask.mode == ZYDIS_MASK_MODE_ZEROING},
        avx->mask.reg - ZYDIS_REGISTER_K0);
    clear_above(parts, target, target->size);
}

static void swap(struct parts *parts) {
    struct part *first = parts->targets[0], *second = parts->targets[1];
    copy(scratch, shadow_of(parts, first), first->size);
    copy_to_part(parts, first, shadow_of(parts, second));
    copy_to_part(parts, second, scratch);
}

/*
 * Only xmm0 to xmm15 keep their taint through a state image. Calls pass values in them, and they
 * have the same place in every format.
 */
static void move_state(struct parts *parts) {
    struct shadow image = offset_by(shadow_of(parts, parts->all), XMM_IN_IMAGE);
    for (unsigned i = 0; i < 16; i++)
        flows_add(is_written(parts->all->operand) ? STORE : LOAD, VECTORS + i * WIDEST,
                  offset_by(image, i * LANE), LANE, false);
}

static void assert_target(struct parts *parts) {
    const struct instruction *instruction = parts->instruction;
    if (!parts->source_count)
        return;
    copy(scratch, shadow_of(parts, parts->sources[0]), 8);
    flows_add(ASSERT, SCRATCH, in_register(instruction->address), 8, false);
}

static bool is_same(const struct part *a, const struct part *b) {
    return a == b || (!is_memory(a->operand) && !is_memory(b->operand) &&
                      a->shadow.offset == b->shadow.offset);
}

/* Recognises idioms such as `xor eax, eax`, whose result doesn't depend on the register. */
static bool cancels_out(const struct parts *parts) {
    ZydisMnemonic mnemonic = parts->instruction->decoded.mnemonic;
    return (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB ||
            mnemonic == ZYDIS_MNEMONIC_SBB) &&
           parts->source_count == 2 && is_same(parts->sources[0], parts->sources[1]);
}

static bool has_one_size(const struct parts *parts) {
    for (size_t i = 0; i < parts->source_count; i++)
        if (parts->sources[i]->size != parts->targets[0]->size)
            return false;
    return parts->target_count == 1;
}

static void combine_in_place(struct parts *parts, bool is_bytewise) {
    struct part *target = parts->targets[0];
    unsigned reg = (unsigned)target->shadow.offset, done = 0;
    bool holds_source = false;
    for (size_t i = 0; i < parts->source_count; i++)
        holds_source |= is_same(parts->sources[i], target);
    for (size_t i = 0; i < parts->source_count; i++)
        if (!is_same(parts->sources[i], target)) {
            bool adds = holds_source || done > 0;
            flows_add(is_bytewise ? (adds ? ADD : LOAD) : (adds ? MIX : SPREAD), reg,
                      shadow_of(parts, parts->sources[i]), target->size, is_widened(target));
            done++;
        }
    if (!done && (!is_bytewise || is_widened(target)))
        flows_add(is_bytewise ? LOAD : SPREAD, reg, target->shadow, target->size,
                  is_widened(target));
}

static void combine_in_scratch(struct parts *parts, bool is_bytewise) {
    unsigned width = 1;
    for (size_t i = 0; i < parts->source_count + parts->target_count; i++) {
        size_t count = parts->source_count;
        const struct part *part = i < count ? parts->sources[i] : parts->targets[i - count];
        width = piece_of(part->size) > width ? piece_of(part->size) : width;
    }
    bool is_empty = parts->sources[0]->size >= width;
    if (!is_empty)
        fill(CLEAR, scratch, width);
    for (size_t i = 0; i < parts->source_count; i++)
        for (unsigned at = 0, piece; at < parts->sources[i]->size; at += piece) {
            piece = piece_of(parts->sources[i]->size - at);
            flows_add(is_empty ? LOAD : ADD, SCRATCH,
                      offset_by(shadow_of(parts, parts->sources[i]), at), piece, false);
            is_empty = false;
        }
    if (!is_bytewise)
        flows_add(SPREAD, SCRATCH, scratch, width, false);
    for (size_t i = 0; i < parts->target_count; i++) {
        struct part *target = parts->targets[i];
        if (is_general_part(target))
            copy_to_part(parts, target, scratch);
        else
            for (unsigned at = 0, piece; at < target->size; at += piece) {
                piece = piece_of(target->size - at);
                flows_add(STORE, SCRATCH, offset_by(shadow_of(parts, target), at), piece, false);
            }
        clear_above(parts, target, target->size);
    }
}

/*
 * The default rule taints every target if any source is tainted. Bitwise logic goes byte by byte.
 */
static void combine(struct parts *parts) {
    ZydisInstructionCategory category = category_of(parts->instruction);
    bool is_even = has_one_size(parts);
    bool is_bytewise =
        is_even && parts->instruction->decoded.avx.mask.mode <= ZYDIS_MASK_MODE_DISABLED &&
        (category == ZYDIS_CATEGORY_LOGICAL || category == ZYDIS_CATEGORY_LOGICAL_FP);
    bool only_copies = category == ZYDIS_CATEGORY_PUSH || category == ZYDIS_CATEGORY_POP ||
                       category == ZYDIS_CATEGORY_STRINGOP;
    if (only_copies && is_even && parts->source_count == 1)
        copy_to_part(parts, parts->targets[0], shadow_of(parts, parts->sources[0]));
    else if (is_even && is_general_part(parts->targets[0]))
        combine_in_place(parts, is_bytewise);
    else
        combine_in_scratch(parts, is_bytewise);
}

void propagate(const struct instruction *instruction) {
    ZydisInstructionCategory category = category_of(instruction);
    const struct movement *movement;
    struct parts parts;
    find_parts(&parts, instruction);
    if (is_indirect_branch(instruction))
        assert_target(&parts);

    if (instruction->decoded.operand_count && is_state_image(instruction->operands))
        move_state(&parts);
    else if (!parts.target_count)
        return;
    else if (parts.has_unknown_source)
        fill_targets(&parts, TAINT);
    else if (!parts.source_count || category == ZYDIS_CATEGORY_CALL || cancels_out(&parts))
        fill_targets(&parts, CLEAR);
    else if (category == ZYDIS_CATEGORY_CMOV)
        move_conditionally(&parts);
    else if (category == ZYDIS_CATEGORY_DATAXFER && parts.target_count == 2)
        swap(&parts);
    else if (category == ZYDIS_CATEGORY_DATAXFER && is_masked_move(&parts))
        move_masked(&parts);
    else if ((movement = movement_of(instruction)))
        move(&parts, movement);
    else
        combine(&parts);
}
