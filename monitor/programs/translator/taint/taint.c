/* Sends each change of taint to the map or to the log, as the clone's mode requires. */
#include "taint.h"

#include "log.h"
#include "programs/translator/clone/clone.h"

/* A bulk change ends the log's segment, so a change of fewer bytes is cheaper as records. */
#define SMALLEST_LOGGED_BULK (16 << 10)

static bool has_alarmed;

void raise_alarm(uint64_t instruction) {
    /* Audit mode goes on after an alarm, and one for each part of the script is enough. */
    if (!has_alarmed)
        REQUEST(TELL_TAINT, instruction);
    has_alarmed = true;
}

void taint_prepare(void) {
    if (parameters.taint != NO_TAINT)
        map_open();
}

void taint_cover(uint64_t start, uint64_t size) {
    if (parameters.taint != NO_TAINT)
        map_cover(start, size);
}

/* The log lets a clone work ahead of the map, at several times the cost. */
bool taint_leave_log(void) {
    if (parameters.taint != TAINT_LOGGED || parameters.always_logs || !parameters.has_turn)
        return false;
    log_merge();
    parameters.taint = TAINT_INLINE;
    return true;
}

void taint_catch_up(void) {
    if (parameters.taint == TAINT_LOGGED)
        log_merge();
    has_alarmed = false;
}

void taint_note(struct record record) {
    if (parameters.taint == TAINT_INLINE)
        record_apply(record);
    else if (parameters.taint == TAINT_LOGGED)
        log_record(record);
}

static void log_in_pieces(const struct bulk *bulk) {
    static const enum record_kind kinds[] = {
        [BULK_CLEAR] = CLEAR, [BULK_TAINT] = TAINT, [BULK_COPY] = STORE, [BULK_REPEAT] = STORE};
    for (uint64_t done = 0; done < bulk->size;) {
        unsigned piece = piece_of(bulk->size - done);
        bool goes_down = bulk->kind == BULK_COPY && bulk->to - bulk->from < bulk->size;
        uint64_t at = goes_down ? bulk->size - done - piece : done;
        if (bulk->kind == BULK_COPY)
            log_record(make_record(LOAD, SCRATCH, bulk->from + at, piece, false));
        log_record(make_record(kinds[bulk->kind], SCRATCH, bulk->to + at, piece, false));
        done += piece;
    }
}

static void log_change(const struct bulk *bulk) {
    if (bulk->size < SMALLEST_LOGGED_BULK)
        log_in_pieces(bulk);
    else
        log_bulk(bulk);
}

static void change(struct bulk bulk) {
    if (parameters.taint == TAINT_INLINE)
        map_change(&bulk);
    else if (parameters.taint == TAINT_LOGGED)
        log_change(&bulk);
}

void taint_fill(uint64_t to, uint64_t size, bool is_tainted) {
    change((struct bulk){.kind = is_tainted ? BULK_TAINT : BULK_CLEAR, .to = to, .size = size});
}

void taint_copy(uint64_t to, uint64_t from, uint64_t size) {
    change((struct bulk){.kind = BULK_COPY, .to = to, .from = from, .size = size});
}

void taint_spread(uint64_t to, uint64_t size, unsigned reg, unsigned width) {
    taint_note(make_record(CLEAR, 0, SCRATCH, WIDEST, false));
    taint_note(make_record(LOAD, SCRATCH, reg * sizeof(uint64_t), width, false));
    taint_note(make_record(SPREAD, SCRATCH, SCRATCH, WIDEST, false));
    change((struct bulk){.kind = BULK_REPEAT, .to = to, .from = SCRATCH, .size = size});
}
