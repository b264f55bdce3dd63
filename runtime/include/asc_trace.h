/*
 * Loads and stores that asc checks, for C and C++ with gcc or clang.
 *
 *     asc_store32(&user->uid, getuid());
 *     setuid(asc_load32(&user->uid));
 *
 * Each is a plain access behind one no-op instruction, which asc-install finds. In the hardened
 * program, a load that reads anything but the last store's value kills the process before its next
 * sensitive call. So use the primitives for every store to such data. Each process remembers its
 * own stores, so they are not for memory that another process writes.
 */
#ifndef ASC_TRACE_H
#define ASC_TRACE_H

#include <stddef.h>
#include <stdint.h>

#define ASC_TRACE_VERSION 1

/* asc supports only x86-64. Elsewhere, the same functions are plain loads and stores. */
#if defined(__x86_64__) && !defined(__ILP32__)

/* The mark is a nopl whose displacement holds "asc" and the version. */
#define ASC_MARK_ ".byte 0x0f, 0x1f, 0x80, 0x61, 0x73, 0x63, 0x01\n\t"

#define ASC_PRIMITIVES_(bits)                                                                      \
    static __inline__ void asc_store##bits(volatile void *address, uint##bits##_t value) {         \
        __asm__ __volatile__(ASC_MARK_ "mov {%2, (%1)|[%1], %2}"                                   \
                             : "=m"(*(volatile char(*)[bits / 8]) address)                         \
                             : "r"(address), "r"(value));                                          \
    }                                                                                              \
    static __inline__ uint##bits##_t asc_load##bits(const volatile void *address) {                \
        uint##bits##_t value;                                                                      \
        __asm__ __volatile__(ASC_MARK_ "mov {(%1), %0|%0, [%1]}"                                   \
                             : "=r"(value)                                                         \
                             : "r"(address), "m"(*(const volatile char(*)[bits / 8]) address));    \
        return value;                                                                              \
    }

/* Call this before memory is freed or reused. Its next load may then read anything. */
static __inline__ void asc_forget(const volatile void *address, size_t size) {
    uint64_t range[2];
    range[0] = (uintptr_t)address;
    range[1] = size;
    __asm__ __volatile__(ASC_MARK_ ".byte 0x0f, 0x1f, 0x00" : : "a"(range), "m"(range));
}

#else

#define ASC_PRIMITIVES_(bits)                                                                      \
    typedef uint##bits##_t __attribute__((may_alias)) asc_uint##bits##_;                           \
    static __inline__ void asc_store##bits(volatile void *address, uint##bits##_t value) {         \
        *(volatile asc_uint##bits##_ *)address = value;                                            \
    }                                                                                              \
    static __inline__ uint##bits##_t asc_load##bits(const volatile void *address) {                \
        return *(const volatile asc_uint##bits##_ *)address;                                       \
    }

static __inline__ void asc_forget(const volatile void *address, size_t size) {
    (void)address;
    (void)size;
}

#endif

ASC_PRIMITIVES_(8)
ASC_PRIMITIVES_(16)
ASC_PRIMITIVES_(32)
ASC_PRIMITIVES_(64)

#undef ASC_PRIMITIVES_
#undef ASC_MARK_

#endif
