/*
 * The addresses that a block uses, noted in words for the code at its end. One note of a register
 * serves every operand near it, until the register changes.
 */
#pragma once

#include "instruction.h"

/* Bytes of the map: a register's, or those at some distance from an address that has been noted. */
struct spot {
    const uint64_t *base; /* NULL for a register */
    uint64_t offset;      /* from a base, it may wrap around to as low as -MAP_MARGIN */
};

static inline struct spot in_register(uint64_t location) {
    return (struct spot){NULL, location};
}

static inline struct spot past(struct spot spot, uint64_t distance) {
    return (struct spot){spot.base, spot.offset + distance};
}

extern size_t word_count;

uint64_t *reserve_word(void);
/* Before the instruction runs. */
struct spot note_address(const struct instruction *instruction, const operand *memory);
/* Each instruction must be passed to this, after its own addresses have been noted. */
void follow_registers(const struct instruction *instruction);
/* The words' values last until the next is noted. */
void release_words(void);

/* Finds a noted address in the map. It uses rax, and leaves what `place_of` needs in rcx. */
void emit_lookup(const uint64_t *base);
struct place place_of(struct spot spot);
