#include "outputs.h"

#include <errno.h>

#include "tracer/restart.h"
#include "tracer/tracee.h"

static uint64_t amount_of(const struct outlet *outlet, int tid, int64_t result) {
    uint32_t length = 0;
    /* An interrupted call may say how much time is left. */
    if (result < 0 && !outlet->is_written_on_failure &&
        (outlet->amount != ALL_OF_IT || (result != -EINTR && !is_restart_code(result))))
        return 0;
    if (outlet->amount == AS_LENGTH_SAYS)
        return outlet->capacity &&
                       tracee_read_memory(tid, outlet->length_at, &length, sizeof length)
                   ? length
                   : 0;
    return outlet->amount == AS_RESULT_SAYS ? (uint64_t)result * outlet->unit : outlet->capacity;
}

size_t output_size(const struct outlet *outlet, int tid, int64_t result, uint64_t *left) {
    if (!outlet->continues)
        *left = amount_of(outlet, tid, result);
    size_t size = *left < outlet->capacity ? *left : outlet->capacity;
    *left -= size;
    return size;
}

void outputs_collect(struct draft *draft, const struct transcript *transcript, int tid,
                     int64_t result) {
    uint64_t left = 0;
    for (size_t i = 0; i < transcript->outlet_count; i++) {
        const struct outlet *outlet = &transcript->outlets[i];
        if (!outlet->continues)
            draft_add(draft, outlet->argument, FIELD_BYTES, NULL, 0);
        size_t size = output_size(outlet, tid, result, &left);
        if (size && !tracee_read_memory(tid, outlet->address, draft_extend(draft, size), size))
            draft_retract(draft, size);
    }
}

static bool write_out(const struct outlet *outlet, int tid, const char *bytes, size_t size,
                      const struct tokens *tokens) {
    if (bytes && outlet->token_at < 0)
        return tracee_write_memory(tid, outlet->address, bytes, size);
    SCOPED_MEMORY char *copy = allocate(size);
    for (size_t at = 0; bytes && at + outlet->unit <= size; at += outlet->unit) {
        uint64_t token;
        memcpy(copy + at, bytes + at, outlet->unit);
        memcpy(&token, copy + at + outlet->token_at, sizeof token);
        token = tokens_translate(tokens, token);
        memcpy(copy + at + outlet->token_at, &token, sizeof token);
    }
    return tracee_write_memory(tid, outlet->address, copy, size);
}

bool outputs_deliver(const struct record *record, const struct transcript *transcript, int tid,
                     const struct tokens *tokens) {
    const struct field *field = NULL;
    const char *bytes = NULL;
    size_t left = 0;
    for (size_t i = 0; i < transcript->outlet_count; i++) {
        const struct outlet *outlet = &transcript->outlets[i];
        if (!outlet->continues) {
            if (left)
                return false;
            field = i == 0 || field ? next_field(record, field) : NULL;
            bytes = field ? field->bytes : NULL;
            left = field                                               ? field->size
                   : record->value >= 0 && outlet->amount == ALL_OF_IT ? outlet->capacity
                                                                       : 0;
            left = outlet->address || outlet->amount == AS_RESULT_SAYS ? left : 0;
            left = outlet->may_be_overlong && left > outlet->capacity ? outlet->capacity : left;
        }
        size_t size = left < outlet->capacity ? left : outlet->capacity;
        if (size && !write_out(outlet, tid, bytes, size, tokens))
            return false;
        bytes = bytes ? bytes + size : NULL, left -= size;
    }
    return !left;
}
