/* Parses the lines of /proc/PID/maps without libc. */
#include "maps.h"

#include "cstring.h"

bool asc_strip_deleted(char *path) {
    static const char mark[] = " (deleted)";
    size_t length = asc_length(path), suffix = sizeof mark - 1;
    bool is_marked = length > suffix && asc_same_string(path + length - suffix, mark);
    if (is_marked)
        path[length - suffix] = '\0';
    return is_marked;
}

static void classify(struct asc_mapping *mapping) {
    const char *path = mapping->path;
    /* The kernel gives some anonymous memory a file's name. */
    bool is_disguised = asc_starts_with(path, "/dev/zero") || asc_starts_with(path, "/SYSV") ||
                        asc_starts_with(path, "/anon_hugepage");
    if (path[0] != '/' || is_disguised)
        mapping->kind = ASC_MAPPED_ANONYMOUS;
    else
        mapping->kind = asc_starts_with(path, "/memfd:") ? ASC_MAPPED_MEMFD : ASC_MAPPED_FILE;
}

/* Moves the cursor past the digits. `base` is 10 or 16. */
static uint64_t take_number(char **cursor, unsigned base) {
    for (uint64_t value = 0;; ++*cursor) {
        char digit = **cursor;
        if (digit >= '0' && digit <= '9')
            value = value * base + (uint64_t)(digit - '0');
        else if (base == 16 && digit >= 'a' && digit <= 'f')
            value = value * base + (uint64_t)(digit - 'a' + 10);
        else
            return value;
    }
}

static bool take(char **cursor, char expected) {
    if (**cursor != expected)
        return false;
    ++*cursor;
    return true;
}

/* Takes one letter of the permissions, or the other sign that stands in its place. */
static bool take_flag(char **cursor, char letter) {
    bool is_set = **cursor == letter;
    if (**cursor)
        ++*cursor;
    return is_set;
}

/* The line reads "start-end rwxp offset major:minor inode   path". */
bool asc_parse_mapping(char *line, struct asc_mapping *mapping) {
    mapping->start = take_number(&line, 16);
    if (!take(&line, '-'))
        return false;
    mapping->end = take_number(&line, 16);
    if (!take(&line, ' '))
        return false;
    mapping->readable = take_flag(&line, 'r');
    mapping->writable = take_flag(&line, 'w');
    mapping->executable = take_flag(&line, 'x');
    mapping->shared = take_flag(&line, 's');
    if (!take(&line, ' '))
        return false;
    mapping->offset = take_number(&line, 16);
    if (!take(&line, ' '))
        return false;
    /* Nothing uses the device. */
    while (*line && !take(&line, ' '))
        line++;
    mapping->inode = take_number(&line, 10);
    while (*line == ' ')
        line++;

    mapping->path = line;
    mapping->deleted = asc_strip_deleted(line);
    classify(mapping);
    return true;
}
