/* Parses the lines of a reference log, such as "I  04001000,3" and " S 1ffeffff88,8". */
#include "lackey.h"

#include <string.h>
#include <unistd.h>

#define PREFIX_LENGTH 3
#define MAX_ADDRESS_DIGITS 16
#define MAX_SIZE_DIGITS 4
#define SHORT_READ_BYTES 4096
#define PAUSE_MICROSECONDS 1000

/*
 * Each entry is the digit's value plus one. A branch on letter or digit would often be
 * mispredicted.
 */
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

static bool is_valgrind_message(const char *line, size_t length) {
    return length >= 2 && line[0] == line[1] && memchr("=-*", line[0], 3);
}

static ssize_t refill(struct lackey *reader) {
    size_t kept = reader->end - reader->start;
    if (kept == sizeof reader->buffer) {
        reader->is_in_long_line = true;
        kept = 0;
    }
    memmove(reader->buffer, reader->buffer + reader->start, kept);
    ssize_t count = read(reader->fd, reader->buffer + kept, sizeof reader->buffer - kept);
    reader->start = 0;
    reader->end = kept + (count > 0 ? (size_t)count : 0);
    /* Lackey writes line by line. A reader that keeps up would cost it a wake-up for each line. */
    if (count > 0 && count < SHORT_READ_BYTES)
        usleep(PAUSE_MICROSECONDS);
    return count;
}

enum lackey_result lackey_next(struct lackey *reader, struct reference *reference) {
    for (;;) {
        const char *line = reader->buffer + reader->start;
        const char *newline = memchr(line, '\n', reader->end - reader->start);
        if (!newline) {
            ssize_t count = refill(reader);
            if (count < 0)
                return LACKEY_UNREADABLE;
            if (count == 0)
                return reader->end ? LACKEY_CUT_OFF : LACKEY_END;
            continue;
        }
        size_t length = (size_t)(newline - line);
        reader->start += length + 1;
        reader->lines++;
        if (!reader->is_in_long_line && parse_access(line, length, &reference->access))
            return parse_bytes(line + PREFIX_LENGTH, reference) ? LACKEY_REFERENCE
                                                                : LACKEY_MALFORMED;
        reader->foreign_lines += reader->is_in_long_line || !is_valgrind_message(line, length);
        reader->is_in_long_line = false;
    }
}
