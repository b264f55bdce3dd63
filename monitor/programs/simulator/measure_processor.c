#include <stdio.h>
#include <sys/mman.h>

#include "base/common.h"
#include "cipher.h"
#include "measure.h"
#include "stopwatch.h"

/* Larger than one core's share of any cache. */
#define ARENA_SIZE (256u << 20)
#define SLOT_SIZE 256
#define SLOTS (ARENA_SIZE / SLOT_SIZE)
#define PAGES (ARENA_SIZE / SEALED_PAGE_SIZE)
#define KIB_PER_PAGE (SEALED_PAGE_SIZE / 1024)
#define ADDITIONS_PER_STEP 8

static unsigned char *arena;
static unsigned char page[SEALED_PAGE_SIZE];

/* Visits each of a power of two of places once, in an order that no prefetcher follows. */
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
        open_sample_page(page);
}

void measure_processor(void) {
    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        exit(EXIT_FAILURE);
    /* Where the kernel agrees, a cache miss is then no TLB miss too. */
    madvise(arena, ARENA_SIZE, MADV_HUGEPAGE);
    for (uint32_t i = 0; i < SLOTS; i++)
        *slot(i) = scattered_after(i, SLOTS);
    seal_sample_page(page);
    printf("{\"instruction\": %f, ", time_per_step(add, 100000) / ADDITIONS_PER_STEP);
    printf("\"line_transfer\": %f, ", time_per_step(miss_cache, 10000));
    printf("\"copy_per_kib\": %f, ", time_per_step(copy_pages, 1000) / KIB_PER_PAGE);
    printf("\"cipher_per_kib\": %f}\n", time_per_step(decrypt_pages, 200) / KIB_PER_PAGE);
}
