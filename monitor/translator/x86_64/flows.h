/*
 * The taint that a block's instructions move. Each only notes its addresses as it runs, and code
 * at the block's end then updates the map, or writes the log. So flags are saved once.
 */
#pragma once

#include "instruction.h"
#include "taint/record.h"

/* Bytes of the map: a register's, or some way past an address that has been noted. */
struct spot {
    const uint64_t *base; /* NULL for a register */
    uint64_t offset;
};

static inline struct spot in_register(uint64_t location) {
    return (struct spot){NULL, location};
}

static inline struct spot past(struct spot spot, uint64_t distance) {
    return (struct spot){spot.base, spot.offset + distance};
}

/* Which elements it moves is known only when it runs. */
struct masked_move {
    struct spot to, from;
    uint8_t element_size, element_count;
    bool clears_others;
};

/* A word for an address, good until the flows are emitted. */
uint64_t *flows_reserve_word(void);
void flows_add(enum record_kind kind, unsigned reg, struct spot other, unsigned size, bool widens);
/*
 * May be called between any two instructions, and must be once they are many. `next` is where the
 * program could go on in another translation, or zero.
 */
void flows_emit(uint64_t next);
bool flows_are_many(void);

void emit_masked_move(const struct masked_move *move, unsigned mask_register);
void run_masked_move(const struct masked_move *move);
