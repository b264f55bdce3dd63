/* The bytes of the taint map that an instruction reads and writes, from the decoder's operands. */
#pragma once

#include "flows.h"

struct part {
    const operand *operand;
    struct spot spot; /* of memory: use `spot_of`, which has its address noted */
    unsigned size;    /* zero for what is not followed: flags, the stack pointer, numbers */
};

struct parts {
    const struct instruction *instruction;
    struct part all[ZYDIS_MAX_OPERAND_COUNT + 2]; /* by position, and then an address's registers */
    struct part *sources[ZYDIS_MAX_OPERAND_COUNT + 2], *targets[ZYDIS_MAX_OPERAND_COUNT];
    size_t source_count, target_count;
    bool has_unknown_source;
};

void find_parts(struct parts *parts, const struct instruction *instruction);
struct spot spot_of(const struct parts *parts, struct part *part);

static inline bool is_general_part(const struct part *part) {
    return !is_memory(part->operand) && part->spot.offset < SCRATCH;
}

static inline bool is_vector_part(const struct part *part) {
    return !is_memory(part->operand) && part->spot.offset >= VECTORS && part->spot.offset < X87;
}

/* Writing half of a general register clears the other half. */
static inline bool is_widened(const struct part *part) {
    return is_general_part(part) && part->size == 4;
}
