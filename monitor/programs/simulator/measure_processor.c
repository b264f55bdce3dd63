/* Times the processor, its memory and the cipher. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/common.h"
#include "base/json.h"
#include "cipher.h"
#include "measure.h"
#include "stopwatch.h"

/* The arena is larger than one core's share of any cache. */
#define ARENA_SIZE (256u << 20)
#define SLOT_SIZE 256
#define SLOTS (ARENA_SIZE / SLOT_SIZE)
#define PAGES (ARENA_SIZE / SAMPLE_PAGE_SIZE)
#define KIB_PER_PAGE (SAMPLE_PAGE_SIZE / 1024)
#define ADDITIONS_PER_STEP 8

static unsigned char *arena;
static unsigned char page[SAMPLE_PAGE_SIZE];

/*
 * Returns the next of `count` places, in an order that visits each once and that no prefetcher
 * follows. `count` must be a power of two.
 */
static uint32_t scattered_after(uint32_t place, uint32_t count) {
    return (place * 1664525 + 1013904223) % count;
}

static uint32_t *slot(uint32_t index) {
    return (uint32_t *)(void *)(arena + (size_t)index * SLOT_SIZE);
}

/* Each addition waits for the one before, so it takes a cycle, as the paper's instructions do. */
static void add(unsigned steps) {
    uint64_t sum = 0, term = 1;
    for (unsigned i = 0; i < steps; i++) {
#pragma GCC unroll 8
        for (int j = 0; j < ADDITIONS_PER_STEP; j++) {
            sum += term;
            __asm__ volatile("" : "+r"(sum), "+r"(term));
        }
    }
}

static void miss_cache(unsigned steps) {
    static volatile uint32_t index;
    while (steps--)
        index = *slot(index);
}

static void copy_pages(unsigned steps) {
    static uint32_t index;
    while (steps--) {
        index = scattered_after(index, PAGES);
        memcpy(page, arena + (size_t)index * sizeof page, sizeof page);
        __asm__ volatile("" : : "r"(page) : "memory");
    }
}

static void decrypt_pages(unsigned steps) {
    while (steps--)
        decrypt_sample_page(page);
}

void measure_processor(void) {
    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        exit(EXIT_FAILURE);
    /* With huge pages, a cache miss isn't also a TLB miss. */
    madvise(arena, ARENA_SIZE, MADV_HUGEPAGE);
    for (uint32_t i = 0; i < SLOTS; i++)
        *slot(i) = scattered_after(i, SLOTS);
    encrypt_sample_page(page);
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_double(&json, "instruction", time_per_step(add, 100000) / ADDITIONS_PER_STEP);
    json_double(&json, "line_transfer", time_per_step(miss_cache, 10000));
    json_double(&json, "copy_per_kib", time_per_step(copy_pages, 1000) / KIB_PER_PAGE);
    json_double(&json, "cipher_per_kib", time_per_step(decrypt_pages, 200) / KIB_PER_PAGE);
    json_end_object(&json);
}
