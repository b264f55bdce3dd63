/* Builds text in a fixed buffer, cutting off what doesn't fit. */
#pragma once

#include "base.h"

struct asc_text {
    char *bytes;
    size_t capacity;
    size_t length;
};

#define ASC_TEXT(buffer) ((struct asc_text){.bytes = (buffer), .capacity = sizeof(buffer)})

void asc_put(struct asc_text *text, const char *string);
void asc_put_decimal(struct asc_text *text, uint64_t value);
void asc_put_hex(struct asc_text *text, uint64_t value);
/*
 * Appends about `limit` bytes at most of an untrusted string. The result is safe on a terminal and
 * inside a JSON string.
 */
void asc_put_escaped(struct asc_text *text, const char *string, size_t limit);
/* Ends the text with a newline, even if it was cut off. */
void asc_end_line(struct asc_text *text);
