/* What each built-in scanner supplies. */
#pragma once

#include <stdbool.h>

enum verdict { PASS, FLAG, FAILURE };

struct scanner {
    const char *name;
    /* `path` is its rules or its socket. False after `note` has said why. */
    bool (*start)(const char *path);
    /* Anything but PASS comes with a `note`. */
    enum verdict (*scan)(int file);
};

extern const struct scanner yara_scanner, clamd_scanner;

/* Adds to the text of the next answer. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
