/* Basic definitions for the core, which has the compiler's own headers but no libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ASC_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ASC_PAGE_SIZE 4096

/* Takes the same time wherever the bytes differ, since it also compares tags. */
static inline bool asc_equal(const void *left, const void *right, size_t size) {
    const volatile uint8_t *a = left, *b = right;
    uint8_t difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}
