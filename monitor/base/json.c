/* Writes JSON values, and keeps track of where commas go. */
#include "json.h"

#include <inttypes.h>
#include <math.h>

#include "core/text.h"

static void put_quoted(FILE *stream, const char *string) {
    putc('"', stream);
    for (; *string; string++) {
        char buffer[sizeof "\\u0000"];
        struct asc_text escaped = ASC_TEXT(buffer);
        asc_put_escaped(&escaped, string, 1);
        fwrite(escaped.bytes, 1, escaped.length, stream);
    }
    putc('"', stream);
}

/* Writes what precedes a value, and returns the stream for the value itself. */
static FILE *begin_value(struct json *json, const char *key) {
    if (json->needs_comma)
        fputs(", ", json->stream);
    json->needs_comma = json->depth > 0;
    if (key) {
        put_quoted(json->stream, key);
        fputs(": ", json->stream);
    }
    return json->stream;
}

static void begin_container(struct json *json, const char *key, char bracket) {
    putc(bracket, begin_value(json, key));
    json->depth++;
    json->needs_comma = false;
}

static void end_container(struct json *json, char bracket) {
    putc(bracket, json->stream);
    json->needs_comma = --json->depth > 0;
    if (json->depth == 0)
        putc('\n', json->stream);
}

void json_begin_object(struct json *json, const char *key) {
    begin_container(json, key, '{');
}

void json_end_object(struct json *json) {
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key) {
    begin_container(json, key, '[');
}

void json_end_array(struct json *json) {
    end_container(json, ']');
}

void json_string(struct json *json, const char *key, const char *value) {
    put_quoted(begin_value(json, key), value);
}

void json_hex(struct json *json, const char *key, const void *bytes, size_t size) {
    static const char digits[] = "0123456789abcdef";
    FILE *stream = begin_value(json, key);
    putc('"', stream);
    for (const uint8_t *byte = bytes; size > 0; byte++, size--) {
        putc_unlocked(digits[*byte / 16], stream);
        putc_unlocked(digits[*byte % 16], stream);
    }
    putc('"', stream);
}

void json_signed(struct json *json, const char *key, int64_t value) {
    fprintf(begin_value(json, key), "%" PRId64, value);
}

void json_unsigned(struct json *json, const char *key, uint64_t value) {
    fprintf(begin_value(json, key), "%" PRIu64, value);
}

void json_double(struct json *json, const char *key, double value) {
    if (isfinite(value))
        fprintf(begin_value(json, key), "%f", value);
    else
        json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value) {
    fputs(value ? "true" : "false", begin_value(json, key));
}

void json_null(struct json *json, const char *key) {
    fputs("null", begin_value(json, key));
}
