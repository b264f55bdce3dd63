/* Appends strings and numbers to a fixed buffer, without libc. */
#include "text.h"

static const char digits[] = "0123456789abcdef";

static void put_byte(struct asc_text *text, char byte) {
    if (text->length < text->capacity)
        text->bytes[text->length++] = byte;
}

static void put_number(struct asc_text *text, uint64_t value, unsigned base) {
    if (value >= base)
        put_number(text, value / base, base);
    put_byte(text, digits[value % base]);
}

void asc_put(struct asc_text *text, const char *string) {
    while (*string)
        put_byte(text, *string++);
}

void asc_put_decimal(struct asc_text *text, uint64_t value) {
    put_number(text, value, 10);
}

void asc_put_hex(struct asc_text *text, uint64_t value) {
    asc_put(text, "0x");
    put_number(text, value, 16);
}

void asc_put_escaped(struct asc_text *text, const char *string, size_t limit) {
    for (size_t end = text->length + limit; *string && text->length < end; string++) {
        uint8_t byte = (uint8_t)*string;
        if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
            put_byte(text, *string);
        } else {
            /* A path needn't be UTF-8. Python reads \udcXX back as the byte itself. */
            asc_put(text, byte < 0x80 ? "\\u00" : "\\udc");
            put_byte(text, digits[byte / 16]);
            put_byte(text, digits[byte % 16]);
        }
        if (text->length == text->capacity)
            break;
    }
}

void asc_end_line(struct asc_text *text) {
    if (text->length == text->capacity)
        text->length--;
    put_byte(text, '\n');
}
