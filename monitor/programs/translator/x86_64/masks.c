/* Propagates taint for masked moves: with a masked move on the map, or else element by element. */
#include "masks.h"

#include "cache.h"
#include "flows.h"
#include "programs/translator/clone/clone.h"
#include "programs/translator/taint/taint.h"

#define ZEROING 0x80

enum direction { LOADING = 0x6f, STORING = 0x7f };

static uint64_t mask;

static unsigned size_of(const struct masked_move *move) {
    return (unsigned)move->element_size * move->element_count;
}

/*
 * Emits a vmovdqu between zmm31 and `place`. `masking` is a mask register's number, perhaps with
 * ZEROING.
 */
static void emit_vector_move(enum direction direction, struct place place,
                             const struct masked_move *shape, unsigned masking) {
    static const uint8_t by_element_size[] = {[1] = 0x7f, [2] = 0xff, [4] = 0x7e, [8] = 0xfe};
    uint8_t length = size_of(shape) & 0x60;
    emit(LOAD_ADDRESS, 8, RCX, place);
    emit_bytes((uint8_t[]){0x62, 0x61, by_element_size[shape->element_size],
                           (uint8_t)(masking | length | 8), (uint8_t)direction, 0x39},
               6);
}

static void emit_map_move(enum direction direction, struct shadow shadow,
                          const struct masked_move *move, unsigned masking) {
    if (shadow.base)
        emit_lookup(shadow.base);
    emit_vector_move(direction, place_of(shadow), move, masking);
}

/* The map has the program's layout, so the same move under the same mask updates it. */
static void emit_same_move(const struct masked_move *move, unsigned mask_register) {
    static const struct masked_move whole = {.element_size = 8, .element_count = WIDEST / 8};
    static _Alignas(WIDEST) uint8_t spill[WIDEST];
    emit_spill(RAX);
    emit_spill(RCX);
    emit_vector_move(STORING, at_translator(spill), &whole, 0);
    emit_map_move(LOADING, move->from, move, mask_register | ZEROING);
    emit_map_move(STORING, move->to, move, move->clears_others ? 0 : mask_register);
    emit_vector_move(LOADING, at_translator(spill), &whole, 0);
    emit_unspill(RAX);
    emit_unspill(RCX);
}

void emit_masked_move(const struct masked_move *move, unsigned mask_register) {
    flows_emit(0);
    if (parameters.taint == TAINT_INLINE && size_of(move) >= LANE && move->element_size <= 8)
        return emit_same_move(move, mask_register);
    emit_spill(RAX);
    /* This is kmovq to rax, or kmovw to eax, since a processor may have only the latter. */
    if (move->element_count > 16)
        EMIT("\xc4\xe1\xfb\x93");
    else
        EMIT("\xc5\xf8\x93");
    *code++ = (uint8_t)(0xc0 + mask_register);
    emit(MOVE_TO_MEMORY, 8, RAX, at_translator(&mask));
    emit_unspill(RAX);
    emit_exit(EXIT_MASKED_MOVE, 0)->move = *move;
}

static uint64_t address_of(struct shadow shadow) {
    return (shadow.base ? *shadow.base : 0) + shadow.offset;
}

void run_masked_move(const struct masked_move *move) {
    for (uint64_t first = 0, end; first < move->element_count; first = end) {
        bool is_moved = mask >> first & 1;
        for (end = first; end < move->element_count && (mask >> end & 1) == is_moved;)
            end++;
        uint64_t at = first * move->element_size, size = (end - first) * move->element_size;
        if (is_moved)
            taint_copy(address_of(move->to) + at, address_of(move->from) + at, size);
        else if (move->clears_others)
            taint_fill(address_of(move->to) + at, size, false);
    }
}
