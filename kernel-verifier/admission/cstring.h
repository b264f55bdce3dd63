/* The few string functions that admission needs, since it has no libc. */
#pragma once

#include "core/base.h"

static inline size_t asc_length(const char *string) {
    size_t length = 0;
    while (string[length])
        length++;
    return length;
}

static inline bool asc_starts_with(const char *string, const char *prefix) {
    size_t i = 0;
    while (prefix[i] && string[i] == prefix[i])
        i++;
    return !prefix[i];
}

static inline bool asc_same_string(const char *a, const char *b) {
    return asc_starts_with(a, b) && !a[asc_length(b)];
}

static inline void asc_copy_bytes(char *to, const char *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        to[i] = from[i];
}
