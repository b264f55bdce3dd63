/*
 * Defines the macros of core/bpf_compat.h for eBPF, whose verifier must see that each access is in
 * bounds and that each loop ends.
 */
#pragma once

#define ASC_AT(pointer) ((typeof(&*(pointer)))reach((unsigned long)(pointer)))
static void *reach(unsigned long offset);

#include "memory.h"

union {
    struct asc_lsm_memory shared;
    char bytes[ASC_LSM_MEMORY_SIZE + 16 * ASC_PAGE_SIZE];
} block;
#define memory (block.shared)

/* A masked offset is always in bounds, and the block's slack holds what is read from there. */
static __always_inline void *reach(uint64_t offset) {
    barrier_var(offset);
    return block.bytes + offset % ASC_LSM_MEMORY_SIZE;
}

#define offset_of(pointer) ((uint64_t)((const char *)(pointer)-block.bytes))
#define ASC_OPAQUE(number) ((number) ^ *(volatile uint64_t *)&memory.zero)

/*
 * The BPF verifier of Linux 6.1 follows a step once, and cuts out the branches that the first round
 * can't take. Later ones follow it until they learn nothing new. So the values that a step changes
 * are made unknown to the verifier first.
 */
#define ASC_REPEAT(count, step, loop, changing)                                                    \
    (obscure((uint64_t *)&(changing), sizeof(changing)),                                           \
     bpf_loop((uint32_t)(count), step, &(loop), 0))

static __always_inline void obscure(uint64_t *words, size_t size) {
    for (uint64_t i = 0, zero = ASC_OPAQUE(0); i < size / sizeof *words; i++)
        words[i] ^= zero;
}

/* The kernel verifies a function with this mark once, and all others at each of their calls. */
#define VERIFIED_ONCE __noinline

#define MAP(name, kind, key_type, value_type, size, flags)                                         \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, size);                                                                 \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")
