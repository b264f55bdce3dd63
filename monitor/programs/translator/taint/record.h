/*
 * The taint log's language. The map has a byte for each of the program's, either 0 or 0xff.
 * No program has memory in the first page, so that is where the registers' bytes are.
 */
#pragma once

#include "core/base.h"

#define WIDEST 64 /* bytes in one record */
#define LANE 16

#define SCRATCH 128 /* after the general registers: WIDEST bytes within one instruction */
#define MASKS 192
#define VECTORS 256
#define X87 (VECTORS + 32 * WIDEST)
#define REGISTERS_END (X87 + WIDEST)

enum record_kind {
    CLEAR,  /* the bytes at `address` */
    TAINT,  /* the same */
    LOAD,   /* those at `reg` become those at `address` */
    STORE,  /* the other way round */
    ADD,    /* each at `reg` is tainted too if its counterpart at `address` is */
    SPREAD, /* all at `reg` are tainted exactly if any at `address` is */
    MIX,    /* or if any at `reg` is */
    ASSERT, /* an alarm if any at `reg` is. `address` is the instruction's. */
};

struct record {
    uint64_t address : 48;
    uint64_t kind : 3;
    uint64_t size_log : 3;
    uint64_t widens : 1; /* the rest of the eight bytes at `reg` are cleared */
    uint64_t reg : 9;
};

/* Nine bits name every byte up to the vector registers, and every lane of those. */
static inline bool is_nameable(uint64_t location) {
    return location < VECTORS || (location < REGISTERS_END && location % LANE == 0);
}

static inline unsigned register_in(struct record record) {
    return record.reg < VECTORS ? record.reg : VECTORS + (record.reg - (unsigned)VECTORS) * LANE;
}

/* `size` is a power of two. */
static inline struct record make_record(enum record_kind kind, unsigned reg, uint64_t address,
                                        unsigned size, bool widens) {
    return (struct record){address & 0xffffffffffff, kind & 7, (unsigned)__builtin_ctz(size) & 7,
                           widens,
                           (reg < VECTORS ? reg : VECTORS + (reg - VECTORS) / LANE) & 0x1ff};
}

/* The size of the next record for a range. */
static inline unsigned piece_of(uint64_t size) {
    return size >= WIDEST ? WIDEST : 1u << (63 - __builtin_clzll(size));
}

/* What whoever processes records has to supply. At least MAP_REACH bytes follow an address. */
#define MAP_REACH (1 << 16)
uint8_t *map_at(uint64_t address);
void raise_alarm(uint64_t instruction);

/* The meaning of a record, which the inline code and the summaries must agree with. */
void record_apply(struct record record);
uint8_t any_of(const uint8_t *bytes, size_t size);
