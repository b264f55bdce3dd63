/* Finds an instruction's parts, which are the bytes of the taint map that its operands cover. */
#pragma once

#include "flows.h"

struct part {
    const operand *operand;
    struct shadow shadow; /* for memory, use shadow_of, which saves the address first */
    unsigned size;        /* zero for what has no taint: flags, the stack pointer and immediates */
};

struct parts {
    const struct instruction *instruction;
    struct part all[ZYDIS_MAX_OPERAND_COUNT + 2]; /* by position, then lea's base and index */
    struct part *sources[ZYDIS_MAX_OPERAND_COUNT + 2], *targets[ZYDIS_MAX_OPERAND_COUNT];
    size_t source_count, target_count;
    bool has_unknown_source; /* the instruction is a gather */
};

void find_parts(struct parts *parts, const struct instruction *instruction);
struct shadow shadow_of(const struct parts *parts, struct part *part);

static inline bool is_general_part(const struct part *part) {
    return !is_memory(part->operand) && part->shadow.offset < SCRATCH;
}

static inline bool is_vector_part(const struct part *part) {
    return !is_memory(part->operand) && part->shadow.offset >= VECTORS && part->shadow.offset < X87;
}

/* Writing half of a general register clears the other half. */
static inline bool is_widened(const struct part *part) {
    return is_general_part(part) && part->size == 4;
}
