/* ../dialect.h for eBPF, whose verifier must see that each access is in bounds and each loop ends.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "base.h"

/* A masked offset is always in bounds, and the memory's slack holds what is read from there. */
#define ASC_AT(pointer) ((typeof(&*(pointer)))reach((uint64_t)(pointer)))
#define OFFSET_OF(pointer) ((typeof(&*(pointer)))offset_of(pointer))
static void *reach(uint64_t offset);
static uint64_t offset_of(const void *pointer);

/*
 * Linux 6.1 follows a step once, and cuts out the branches that the first round can't take. Later
 * kernels follow it until nothing new is known. Both need to know nothing of what changes.
 */
#define ASC_REPEAT(count, step, loop, changing)                                                    \
    do {                                                                                           \
        _Static_assert(sizeof(changing) % sizeof(uint64_t) == 0, "whole words");                   \
        obscure((uint64_t *)&(changing), sizeof(changing) / sizeof(uint64_t));                     \
        bpf_loop((uint32_t)(count), step, &(loop), 0);                                             \
    } while (0)
#define ASC_OPAQUE(number) ((number) ^ unknown_zero())
static void obscure(uint64_t *words, size_t count);
static uint64_t unknown_zero(void);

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
