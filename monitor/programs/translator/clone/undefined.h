/*
 * Tracks undefined bytes. The processor chooses their values, so they may differ between the
 * program and its clone. Every comparison with the program accepts a difference in them, or in what
 * looks like a copy of them.
 */
#pragma once

#include "core/base.h"

/*
 * The clone stores this in place of two bytes that it can't know. Unlike a note about an address,
 * it goes along wherever the program copies them. Its top five bits are zero, like those of the
 * x87 opcode field, which fesetenv merges bit by bit.
 */
#define PLACEHOLDER 0x05a7

void store_placeholders(uint64_t address, size_t size);

/* The program has one of these values at that address, and the clone may have the other. */
void allow_either(uint64_t address, uint8_t one, uint8_t other);
void allow_bits(uint64_t address, uint8_t bits);
/* Wherever the clone has an aligned word with this small value, the program may have more bits. */
void allow_bits_in_copies(uint8_t value, uint8_t bits);
/* Wherever the clone has a word with these three lower bytes, the fourth may differ. */
void allow_top_byte_of(uint32_t word);

/*
 * Bytes of the clone, and the program's bytes that they should equal. `address` is zero for
 * registers.
 */
struct comparison {
    const uint8_t *own, *expected;
    size_t size;
    uint64_t address;
};

bool has_undefined_bytes(void);
bool differs_at(const struct comparison *comparison, size_t offset);
bool differs(const struct comparison *comparison);
