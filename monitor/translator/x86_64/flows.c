#include "flows.h"

#include "cache.h"
#include "clone.h"
#include "taint/log.h"
#include "taint/taint.h"

#define MOST_OF_AN_INSTRUCTION 128

static struct flow {
    struct record record; /* whose address counts from `base` */
    const uint64_t *base;
} flows[LOG_SLACK / 2];
static size_t flow_count, word_count;
static uint64_t words[ASC_COUNT(flows)], mask;

uint64_t *flows_reserve_word(void) {
    return &words[word_count++];
}

void flows_add(enum record_kind kind, unsigned reg, struct spot other, unsigned size, bool widens) {
    flows[flow_count++] =
        (struct flow){make_record(kind, reg, other.offset, size, widens), other.base};
}

bool flows_are_many(void) {
    return flow_count + word_count + MOST_OF_AN_INSTRUCTION > ASC_COUNT(flows);
}

static void emit_records(uint64_t next) {
    emit_load(RCX, at_own(&log_end), 8);
    for (size_t i = 0; i < flow_count; i++) {
        int64_t at = (int64_t)(i * sizeof(struct record));
        uint64_t bits;
        memcpy(&bits, &flows[i].record, sizeof bits);
        if (flows[i].base)
            emit_load(RAX, at_own(flows[i].base), 8);
        else
            emit_constant(RAX, bits);
        if (flows[i].base && flows[i].record.address)
            emit(LOAD_ADDRESS, 8, RAX, at_register(RAX, flows[i].record.address));
        emit(MOVE_TO_MEMORY, 8, RAX, at_register(RCX, at));
        if (flows[i].base)
            emit_store_constant(at_register(RCX, at + 6), (uint32_t)(bits >> 48), 2);
    }
    emit(LOAD_ADDRESS, 8, RCX, at_register(RCX, (int64_t)(flow_count * sizeof(struct record))));
    emit(MOVE_TO_MEMORY, 8, RCX, at_own(&log_end));
    emit(COMPARE, 8, RCX, at_own(&log_limit));
    uint8_t *has_room = emit_jump(IF_BELOW, NULL);
    emit_exit(EXIT_LOG_IS_FULL, next);
    aim(has_room, code);
}

static struct place plus(struct place place, unsigned distance) {
    place.displacement += distance;
    return place;
}

/* Leaves rax all ones or all zeros, as far as `size` goes. */
static void emit_any(struct record record, struct place reg, struct place other, unsigned size) {
    unsigned piece = size < 8 ? size : 8;
    emit_load(RAX, other, piece);
    for (unsigned at = 0; at < size; at += piece) {
        if (at)
            emit(OR_TO_REGISTER, piece, RAX, plus(other, at));
        if (record.kind == MIX)
            emit(OR_TO_REGISTER, piece, RAX, plus(reg, at));
    }
    EMIT("\x48\xf7\xd8"); /* neg rax */
    emit_bytes("\x48", piece == 8);
    EMIT("\x19\xc0"); /* sbb eax, eax */
}

static void emit_update(struct record record, struct place other) {
    struct place reg = at_own((uint8_t *)FIRST_WINDOW + register_in(record));
    unsigned size = 1u << record.size_log, piece = size < 8 ? size : 8;
    if (record.kind == ASSERT) {
        emit_any(record, reg, reg, size);
        uint8_t *is_clean = emit_jump(IF_EQUAL, NULL);
        emit_exit(EXIT_ALARM, record.address);
        return aim(is_clean, code);
    }
    if (record.kind == SPREAD || record.kind == MIX)
        emit_any(record, reg, other, size);
    for (unsigned at = 0; at < size; at += piece) {
        if (record.kind == LOAD || record.kind == ADD || record.kind == STORE)
            emit_load(RAX, plus(record.kind == STORE ? reg : other, at), piece);
        if (record.kind == ADD)
            emit(OR_TO_REGISTER, piece, RAX, plus(reg, at));
        if (record.kind == CLEAR || record.kind == TAINT)
            emit_store_constant(plus(other, at), record.kind == TAINT ? UINT32_MAX : 0, piece);
        else
            emit(MOVE_TO_MEMORY, record.widens ? 8 : piece, RAX,
                 plus(record.kind == STORE ? other : reg, at));
    }
}

static void emit_updates(void) {
    const uint64_t *in_rcx = NULL;
    for (const struct flow *flow = flows; flow < flows + flow_count; flow++) {
        if (flow->base && flow->base != in_rcx) {
            emit(LOAD_ADDRESS, 8, RCX, at_own(windows));
            emit_load(RAX, plus(at_own(flow->base), REGION_BITS / 8), 2);
            emit_load(RAX, (struct place){RCX, RAX, sizeof *windows, 0}, 8);
            emit_load(RCX, at_own(in_rcx = flow->base), REGION_BITS / 8);
            emit(LOAD_ADDRESS, 8, RCX, (struct place){RCX, RAX, 1, 0});
        }
        emit_update(flow->record, flow->base
                                      ? at_register(RCX, flow->record.address)
                                      : at_own((uint8_t *)FIRST_WINDOW + flow->record.address));
    }
}

void flows_emit(uint64_t next) {
    bool needs_rcx = word_count || briefing.taint == TAINT_LOGGED;
    if (flow_count) {
        emit_spill_flags();
        if (needs_rcx)
            emit_spill(RCX);
        if (briefing.taint == TAINT_LOGGED)
            emit_records(next);
        else
            emit_updates();
        if (needs_rcx)
            emit_unspill(RCX);
        emit_unspill_flags();
    }
    flow_count = word_count = 0;
}

void emit_masked_move(const struct masked_move *move, unsigned mask_register) {
    flows_emit(0);
    emit_spill(RAX);
    /* kmovq rax, or kmovw eax for a processor that may have only that */
    if (move->element_count > 16)
        EMIT("\xc4\xe1\xfb\x93");
    else
        EMIT("\xc5\xf8\x93");
    *code++ = (uint8_t)(0xc0 + mask_register);
    emit(MOVE_TO_MEMORY, 8, RAX, at_own(&mask));
    emit_unspill(RAX);
    emit_exit(EXIT_MASKED_MOVE, 0)->move = *move;
}

static uint64_t address_of(struct spot spot) {
    return (spot.base ? *spot.base : 0) + spot.offset;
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
