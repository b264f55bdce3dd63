/* Works out how much a system call has written, and moves those bytes to and from records. */
#include "outputs.h"

#include <errno.h>

#include "tracer/restart.h"
#include "tracer/tracee.h"

static uint64_t amount_of(const struct output_buffer *output, int tid, int64_t result) {
    uint32_t length = 0;
    /*
     * A failed call writes nothing, except that an interrupted one may store the time that is left.
     */
    if (result < 0 && !output->is_written_on_failure &&
        (output->amount != WHOLE_BUFFER || (result != -EINTR && !is_restart_code(result))))
        return 0;
    if (output->amount == SIZED_BY_LENGTH)
        return output->capacity &&
                       tracee_read_memory(tid, output->length_at, &length, sizeof length)
                   ? length
                   : 0;
    return output->amount == SIZED_BY_RESULT ? (uint64_t)result * output->unit : output->capacity;
}

size_t output_size(const struct output_buffer *output, int tid, int64_t result, uint64_t *left) {
    if (!output->continues)
        *left = amount_of(output, tid, result);
    size_t size = *left < output->capacity ? *left : output->capacity;
    *left -= size;
    return size;
}

void outputs_collect(struct draft *draft, const struct captured_call *captured, int tid,
                     int64_t result) {
    uint64_t left = 0;
    for (size_t i = 0; i < captured->outputs.count; i++) {
        const struct output_buffer *output = &captured->outputs.items[i];
        if (!output->continues)
            draft_add(draft, output->argument, FIELD_BYTES, NULL, 0);
        size_t size = output_size(output, tid, result, &left);
        if (size && !tracee_read_memory(tid, output->address, draft_extend(draft, size), size))
            draft_retract(draft, size);
    }
}

/* Writes zeros if `bytes` is NULL. Each token becomes the one that this thread registered. */
static bool write_out(const struct output_buffer *output, int tid, const char *bytes, size_t size,
                      const struct tokens *tokens) {
    if (bytes && output->token_at < 0)
        return tracee_write_memory(tid, output->address, bytes, size);
    SCOPED_MEMORY char *copy = allocate(size);
    for (size_t at = 0; bytes && at + output->unit <= size; at += output->unit) {
        uint64_t token;
        memcpy(copy + at, bytes + at, output->unit);
        memcpy(&token, copy + at + output->token_at, sizeof token);
        token = tokens_translate(tokens, token);
        memcpy(copy + at + output->token_at, &token, sizeof token);
    }
    return tracee_write_memory(tid, output->address, copy, size);
}

/* Returns how many bytes a buffer and its continuations must take. `field` may be NULL. */
static size_t size_to_deliver(const struct output_buffer *output, const struct field *field,
                              int64_t result) {
    if (!output->address && output->amount != SIZED_BY_RESULT)
        return 0;
    if (!field)
        return result >= 0 && output->amount == WHOLE_BUFFER ? output->capacity : 0;
    return output->may_be_overlong && field->size > output->capacity ? output->capacity
                                                                     : field->size;
}

bool outputs_deliver(const struct record *record, const struct captured_call *captured, int tid,
                     const struct tokens *tokens) {
    const struct field *field = NULL;
    const char *bytes = NULL;
    size_t left = 0;
    for (size_t i = 0; i < captured->outputs.count; i++) {
        const struct output_buffer *output = &captured->outputs.items[i];
        if (!output->continues) {
            if (left)
                return false;
            field = i == 0 || field ? next_field(record, field) : NULL;
            bytes = field ? field->bytes : NULL;
            left = size_to_deliver(output, field, record->value);
        }
        size_t size = left < output->capacity ? left : output->capacity;
        if (size && !write_out(output, tid, bytes, size, tokens))
            return false;
        bytes = bytes ? bytes + size : NULL;
        left -= size;
    }
    return !left;
}
