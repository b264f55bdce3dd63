/*
 * Writes JSON to a stream, and supplies the commas, quotes and escapes:
 *
 *     struct json json = {.stream = stdout};
 *     json_begin_object(&json, NULL);
 *     json_string(&json, "path", path);
 *     json_end_object(&json);
 *
 * `key` is NULL for an array's element and for the outermost value. The end of the outermost object
 * or array also ends the line. To write to memory, use open_memstream or fmemopen. Errors are the
 * stream's, so check ferror or fclose. Events have a writer of their own in core/event.c, because
 * the runtime writes them without libc.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *stream;
    unsigned depth;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Any bytes will do. Python reads those that are not ASCII back as it reads a file's name. */
void json_string(struct json *json, const char *key, const char *value);
/* Writes a string with two hexadecimal digits for each byte. */
void json_hex(struct json *json, const char *key, const void *bytes, size_t size);
void json_signed(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
/* Writes six decimal places, or null for a value that is not finite. */
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
