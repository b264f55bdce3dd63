/* Changes code in memory before admission. asc never changes a library's file. */
#pragma once

#include "core/base.h"

#pragma GCC visibility push(hidden)

#define NEAR_JUMP_REACH (1ull << 31)

/*
 * A patcher writes through /proc/self/mem, or else makes each page writable for a moment. Its last
 * resort is to map a changed copy over the page.
 */
struct patcher {
    long memory;
    long error; /* This is the first failure, as minus errno. Later writes then do nothing. */
};

struct patcher begin_patching(void);
/* The pages at `address` must be private, readable and executable. */
void write_code(struct patcher *patcher, uintptr_t address, const void *code, size_t size);
/* Returns zero if every write has succeeded, or else minus errno. */
long end_patching(struct patcher *patcher);

/*
 * A service copy moves execve's first instruction into a stub, before a detour may need the same
 * bytes. That detour then takes them from the stub, and so sees the exec after its redirection.
 */
void note_moved_code(uintptr_t from, uintptr_t to);
uintptr_t present_place_of(uintptr_t code);

/*
 * Maps `size` executable bytes that a five-byte jump can reach from anywhere in the code. It tries
 * `hint` first, which may be zero. Returns the address, or minus errno.
 */
long map_within_reach(uintptr_t code, size_t code_size, size_t size, uintptr_t hint);

#pragma GCC visibility pop
