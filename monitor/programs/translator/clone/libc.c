/* The libc functions that the compiler and Zydis call. machine.S has memcpy and memset. */
#include "clone.h"

void *memmove(void *to, const void *from, size_t size) {
    if ((uintptr_t)to - (uintptr_t)from >= size)
        return (memcpy)(to, from, size);
    while (size-- > 0)
        ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const uint8_t *a = left, *b = right;
    for (uint64_t x, y; size >= sizeof x; a += sizeof x, b += sizeof x, size -= sizeof x) {
        memcpy(&x, a, sizeof x);
        memcpy(&y, b, sizeof y);
        if (x != y)
            break;
    }
    for (; size > 0; a++, b++, size--)
        if (*a != *b)
            return *a - *b;
    return 0;
}

size_t strlen(const char *string) {
    const volatile char *end = string;
    while (*end)
        end++;
    return (size_t)(end - string);
}

_Noreturn void __stack_chk_fail(void) {
    __builtin_trap();
}

_Noreturn void __assert_fail(void) __attribute__((alias("__stack_chk_fail")));
