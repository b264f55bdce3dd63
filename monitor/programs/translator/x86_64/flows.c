/* Turns a block's flows into code that updates the taint map or appends to the taint log. */
#include "flows.h"

#include "cache.h"
#include "programs/translator/clone/clone.h"
#include "programs/translator/taint/log.h"

#define MAX_FLOWS_PER_INSTRUCTION 128

static struct flow {
    struct record record;
    struct shadow other;
} flows[LOG_SLACK / 2];
static size_t flow_count;

void flows_add(enum record_kind kind, unsigned reg, struct shadow other, unsigned size,
               bool widens) {
    flows[flow_count++] =
        (struct flow){.record = make_record(kind, reg, other.offset, size, widens), .other = other};
}

bool flows_are_nearly_full(void) {
    return flow_count + word_count + MAX_FLOWS_PER_INSTRUCTION > ASC_COUNT(flows);
}

static void emit_records(uint64_t next) {
    emit_load(RCX, at_translator(&log_end), 8);
    for (size_t i = 0; i < flow_count; i++) {
        int64_t at = (int64_t)(i * sizeof(struct record));
        struct shadow other = flows[i].other;
        uint64_t bits;
        memcpy(&bits, &flows[i].record, sizeof bits);
        if (other.base)
            emit_load(RAX, at_translator(other.base), 8);
        else
            emit_constant(RAX, bits);
        if (other.base && other.offset)
            emit(LOAD_ADDRESS, 8, RAX, at_register(RAX, (int64_t)other.offset));
        emit(MOVE_TO_MEMORY, 8, RAX, at_register(RCX, at));
        if (other.base)
            emit_store_constant(at_register(RCX, at + 6), (uint32_t)(bits >> 48), 2);
    }
    emit(LOAD_ADDRESS, 8, RCX, at_register(RCX, (int64_t)(flow_count * sizeof(struct record))));
    emit(MOVE_TO_MEMORY, 8, RCX, at_translator(&log_end));
    emit(COMPARE, 8, RCX, at_translator(&log_limit));
    uint8_t *has_room = emit_jump(IF_BELOW, NULL);
    emit_exit(EXIT_LOG_IS_FULL, next);
    set_jump_target(has_room, code);
}

static struct place plus(struct place place, unsigned distance) {
    place.displacement += distance;
    return place;
}

/* Emits code that sets rax to all ones if any of the source bytes is tainted, and else to zero. */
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
    struct place reg = place_of(in_register(register_in(record)));
    unsigned size = 1u << record.size_log, piece = size < 8 ? size : 8;
    if (record.kind == ASSERT) {
        emit_load(RCX, reg, size);
        EMIT("\xe3\x00"); /* jrcxz past the exit */
        uint8_t *exit = code;
        emit_exit(EXIT_ALARM, record.address);
        exit[-1] = (uint8_t)(code - exit);
        return;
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
        if (flow->other.base && flow->other.base != in_rcx) {
            in_rcx = flow->other.base;
            emit_lookup(in_rcx);
        }
        emit_update(flow->record, place_of(flow->other));
        in_rcx = flow->record.kind == ASSERT ? NULL : in_rcx;
    }
}

static void emit_all(uint64_t next, bool are_flags_live) {
    bool logs = parameters.taint == TAINT_LOGGED, saves_flags = logs, needs_rcx = logs;
    for (const struct flow *flow = flows; flow < flows + flow_count; flow++) {
        enum record_kind kind = flow->record.kind;
        saves_flags |= are_flags_live && (kind == ADD || kind == SPREAD || kind == MIX);
        needs_rcx |= flow->other.base || kind == ASSERT;
    }
    if (flow_count) {
        if (saves_flags)
            emit_spill_flags();
        else
            emit_spill(RAX);
        if (needs_rcx)
            emit_spill(RCX);
        if (logs)
            emit_records(next);
        else
            emit_updates();
        if (needs_rcx)
            emit_unspill(RCX);
        if (saves_flags)
            emit_unspill_flags();
        else
            emit_unspill(RAX);
    }
    flow_count = 0;
    release_words();
}

void flows_emit(uint64_t next) {
    emit_all(next, true);
}

void flows_emit_clobbering_flags(void) {
    emit_all(0, false);
}
