/* The LSM is one unit: the rule check that the tracer also uses, and the hooks around it. */
#include "bpf.h"

#pragma clang attribute push(__attribute__((internal_linkage)), apply_to = function)
#include "../address.c"
#include "../mac.c"
#include "../pattern.c"
#include "../unwind.c"
#pragma clang attribute pop

VERIFIED_ONCE bool matches(uint64_t pattern, uint64_t name) {
    return asc_pattern_matches((const char *)pattern, (const char *)name);
}
#define asc_pattern_matches(pattern, name) matches((uint64_t)(pattern), (uint64_t)(name))
#include "../rules.c"

#include "admission.h"
#include "memory.h"
#include "operation.h"

/* The kernel offers the helpers that an LSM needs only on these terms. */
char terms[] SEC("license") = "Dual MIT/GPL";

union {
    struct asc_lsm_memory shared;
    char bytes[ASC_LSM_MEMORY_SIZE + 16 * ASC_PAGE_SIZE];
} block;
#define memory (block.shared)

static __always_inline void *reach(uint64_t offset) {
    barrier_var(offset);
    return block.bytes + offset % ASC_LSM_MEMORY_SIZE;
}

static __always_inline uint64_t offset_of(const void *pointer) {
    return (uint64_t)((const char *)pointer - block.bytes);
}

static __always_inline uint64_t unknown_zero(void) {
    return *(volatile uint64_t *)&memory.zero;
}

static __always_inline void obscure(uint64_t *words, size_t count) {
    uint64_t zero = unknown_zero();
    for (size_t i = 0; i < count; i++)
        words[i] ^= zero;
}

// clang-format off
#include "linux.h"
#include "blake2b.c"
#include "tasks.c"
#include "names.c"
#include "request.c"
#include "callers.c"
#include "states.c"
#include "admit.c"
#include "decide.c"
#include "files.c"
#include "sockets.c"
#include "protect.c"
