#include "lackey.h"

#include <string.h>
#include <unistd.h>

#define PREFIX_LENGTH 3
#define MAX_ADDRESS_DIGITS 16
#define MAX_SIZE_DIGITS 4
#define TRICKLE_BYTES 4096
#define NAP_MICROSECONDS 1000

/* One more than each digit's value. A table, since a branch on letter or digit is a coin toss. */
static const uint8_t hex_digits[256] = {
    ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
};

static bool parse_access(const char *line, size_t length, enum access *access) {
    if (length < PREFIX_LENGTH || line[2] != ' ')
        return false;
    if (line[0] == 'I' && line[1] == ' ')
        *access = ACCESS_FETCH;
    else if (line[0] == ' ' && line[1] == 'L')
        *access = ACCESS_LOAD;
    else if (line[0] == ' ' && (line[1] == 'S' || line[1] == 'M'))
        *access = ACCESS_STORE;
    else
        return false;
    return true;
}

/* The text ends in a newline, which stops both loops. */
static bool parse_bytes(const char *text, struct reference *reference) {
    uint64_t address = 0, size = 0;
    const char *at = text;
    for (unsigned digit; (digit = hex_digits[(uint8_t)*at]); at++)
        address = address << 4 | (digit - 1);
    if (at == text || at - text > MAX_ADDRESS_DIGITS || *at != ',')
        return false;
    for (text = ++at; *at >= '0' && *at <= '9'; at++)
        size = size * 10 + (uint64_t)(*at - '0');
    reference->address = address;
    reference->size = size;
    return *at == '\n' && at - text <= MAX_SIZE_DIGITS && size && last_byte(reference) >= address;
}

static bool is_remark(const char *line, size_t length) {
    return length >= 2 && line[0] == line[1] && memchr("=-*", line[0], 3);
}

static ssize_t refill(struct lackey *trace) {
    size_t kept = trace->end - trace->start;
    if (kept == sizeof trace->buffer) {
        trace->is_in_long_line = true;
        kept = 0;
    }
    memmove(trace->buffer, trace->buffer + trace->start, kept);
    ssize_t count = read(trace->fd, trace->buffer + kept, sizeof trace->buffer - kept);
    trace->start = 0;
    trace->end = kept + (count > 0 ? (size_t)count : 0);
    /* Lackey writes line by line, and a reader that keeps up makes it pay for a wake-up each. */
    if (count > 0 && count < TRICKLE_BYTES)
        usleep(NAP_MICROSECONDS);
    return count;
}

enum lackey_result lackey_next(struct lackey *trace, struct reference *reference) {
    for (;;) {
        const char *line = trace->buffer + trace->start;
        const char *newline = memchr(line, '\n', trace->end - trace->start);
        if (!newline) {
            ssize_t count = refill(trace);
            if (count < 0)
                return LACKEY_UNREADABLE;
            if (count == 0)
                return trace->end ? LACKEY_CUT_OFF : LACKEY_END;
            continue;
        }
        size_t length = (size_t)(newline - line);
        trace->start += length + 1;
        trace->lines++;
        if (!trace->is_in_long_line && parse_access(line, length, &reference->access))
            return parse_bytes(line + PREFIX_LENGTH, reference) ? LACKEY_REFERENCE
                                                                : LACKEY_MALFORMED;
        trace->foreign_lines += trace->is_in_long_line || !is_remark(line, length);
        trace->is_in_long_line = false;
    }
}
