/*
 * Tracks the addresses that a block's instructions access. Translated code saves each address in a
 * word, and the code at the block's end reads the words to update the taint map. One saved register
 * serves every operand near it, until the register changes.
 */
#pragma once

#include "instruction.h"

/* A position in the taint map: the shadow of a register, or of memory near a saved address. */
struct shadow {
    const uint64_t *base; /* the word with the saved address, or NULL for a register */
    uint64_t offset;      /* with a base, it may wrap around to as low as -MAP_MARGIN */
};

static inline struct shadow in_register(uint64_t location) {
    return (struct shadow){.offset = location};
}

static inline struct shadow offset_by(struct shadow shadow, uint64_t distance) {
    return (struct shadow){.base = shadow.base, .offset = shadow.offset + distance};
}

/* The number of words that the current block has reserved. */
extern size_t word_count;

uint64_t *reserve_word(void);
/*
 * Emits code that saves the operand's address, if needed. That code must precede the instruction.
 */
struct shadow note_address(const struct instruction *instruction, const operand *memory);
/*
 * Tracks the registers that the instruction changes. Call it for every instruction, after
 * note_address.
 */
void follow_registers(const struct instruction *instruction);
/* Frees all the words. Each keeps its value until translated code saves another address in it. */
void release_words(void);

/* Emits code that finds a saved address in the map. The code clobbers rax and sets rcx. */
void emit_lookup(const uint64_t *base);
/* Returns the operand for a shadow. For the shadow of memory, emit_lookup must have set rcx. */
struct place place_of(struct shadow shadow);
