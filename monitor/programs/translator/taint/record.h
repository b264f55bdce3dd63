/*
 * The records of the taint log. The map has a shadow byte, either 0 or 0xff, for each byte of the
 * program. No program has memory in the first page, so the registers' shadows are there.
 */
#pragma once

#include "core/base.h"

#define WIDEST 64 /* the most bytes that one record covers, which is the size of a zmm register */
#define LANE 16   /* the size of an xmm register */

/*
 * These are addresses in the map. The general registers come first, and SCRATCH is WIDEST bytes of
 * temporary space for use within one instruction.
 */
#define SCRATCH 128
#define MASKS 192
#define VECTORS 256
#define X87 (VECTORS + 32 * WIDEST)
#define REGISTERS_END (X87 + WIDEST)

enum record_kind {
    CLEAR,  /* clears the bytes at `address` */
    TAINT,  /* taints the bytes at `address` */
    LOAD,   /* copies from `address` to `reg` */
    STORE,  /* copies from `reg` to `address` */
    ADD,    /* also taints each byte at `reg` whose counterpart at `address` is tainted */
    SPREAD, /* taints all bytes at `reg` if any at `address` is tainted, or else clears them */
    MIX,    /* does as SPREAD, but counts the bytes at `reg` as sources too */
    ASSERT, /* raises an alarm for the instruction at `address` if any byte at `reg` is tainted */
};

struct record {
    uint64_t address : 48;
    uint64_t kind : 3;
    uint64_t size_log : 3;
    uint64_t widens : 1; /* the rest of the eight bytes at `reg` are cleared */
    uint64_t reg : 9;
};

/* The nine bits of `reg` can name any byte below the vector registers, and any lane of those. */
static inline bool is_nameable(uint64_t location) {
    return location < VECTORS || (location < REGISTERS_END && location % LANE == 0);
}

static inline unsigned register_in(struct record record) {
    return record.reg < VECTORS ? record.reg : VECTORS + (record.reg - (unsigned)VECTORS) * LANE;
}

/* `size` is a power of two. */
static inline struct record make_record(enum record_kind kind, unsigned reg, uint64_t address,
                                        unsigned size, bool widens) {
    return (struct record){
        .address = address & 0xffffffffffff,
        .kind = kind & 7,
        .size_log = (unsigned)__builtin_ctz(size) & 7,
        .widens = widens,
        .reg = (reg < VECTORS ? reg : VECTORS + (reg - VECTORS) / LANE) & 0x1ff,
    };
}

/* Returns the largest size of a record that fits in `size` bytes. */
static inline unsigned piece_of(uint64_t size) {
    return size >= WIDEST ? WIDEST : 1u << (63 - __builtin_clzll(size));
}

/*
 * Code that processes records must define these two functions. At least MAP_REACH bytes of the map
 * must follow the pointer that map_at returns.
 */
#define MAP_REACH (1 << 16)
uint8_t *map_at(uint64_t address);
void raise_alarm(uint64_t instruction);

/* Applies a record to the map. The inline code and the summaries must agree with this function. */
void record_apply(struct record record);
uint8_t any_of(const uint8_t *bytes, size_t size);
