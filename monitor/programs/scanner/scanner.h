/* This is the interface of asc-scanner's built-in scanners. */
#pragma once

#include <stdbool.h>

enum verdict { PASS, FLAG, FAILURE };

struct scanner {
    const char *name;
    /* `path` names the rules or the socket. On failure, it calls `note` and returns false. */
    bool (*start)(const char *path);
    /* For any verdict but PASS, it calls `note` with the reason. */
    enum verdict (*scan)(int file);
};

extern const struct scanner yara_scanner, clamd_scanner;

/* Adds to the text of the next answer. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
