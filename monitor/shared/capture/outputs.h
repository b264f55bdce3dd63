/*
 * Copies what a system call has written in one thread's memory into a record, and from there into
 * another thread's memory.
 */
#pragma once

#include "captured_call.h"
#include "tokens.h"

/*
 * Returns how many bytes the call has written to this buffer. Ask for each of the call's buffers in
 * order, with the same `left`, which carries the rest of a scattered read.
 */
size_t output_size(const struct output_buffer *output, int tid, int64_t result, uint64_t *left);
/* Adds a field for each output in order, even an empty one. A scattered read is one output. */
void outputs_collect(struct draft *draft, const struct captured_call *captured, int tid,
                     int64_t result);
/*
 * Writes the record's fields to the call's buffers. Returns false if they don't fit or can't be
 * written. If the record has no field for a buffer of fixed size, a successful call fills it with
 * zeros.
 */
bool outputs_deliver(const struct record *record, const struct captured_call *captured, int tid,
                     const struct tokens *tokens);
