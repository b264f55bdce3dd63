/*
 * A fork shares the trace, which the worker must see, so the child can't get its words from there.
 * The parent leaves it a private copy. Other threads go on storing meanwhile, and flag each word
 * that they touch in private memory too, which the fork freezes together with the variables.
 */
#include "recorder.h"

#include <linux/mman.h>

/* Beyond any stamp that the parent gave out between the bequest and the fork. */
#define CLOCK_LEAP (1ull << 32)

void bequeath(struct recorder *recorder) {
    struct asc_trace *trace = &recorder->trace;
    ASC_PUBLISH(recorder->bequest.is_whole, false);
    __builtin_memset(recorder->bequest.is_outdated, false, sizeof recorder->bequest.is_outdated);
    __sync_synchronize();
    asc_trace_check(trace, recorder->capacity);
    uint32_t count = ASC_READ(trace->word_count);
    recorder->bequest.count = count = count < recorder->capacity ? count : recorder->capacity;
    __builtin_memcpy(recorder->bequest.words, trace->words, count * sizeof *trace->words);
    recorder->bequest.clock = trace->progress.clock & ~1ull;
    ASC_PUBLISH(recorder->bequest.is_whole, true);
}

static void inherit(struct recorder *recorder) {
    struct asc_trace *trace = &recorder->trace;
    trace->applied = trace->progress.clock = recorder->bequest.clock + CLOCK_LEAP;
    for (uint32_t i = 0; recorder->bequest.is_whole && i < recorder->bequest.count; i++) {
        const struct asc_word *word = &recorder->bequest.words[i];
        if (word->known && !word->stores_under_way && !*outdated_flag(recorder, word->address))
            asc_trace_remember(trace, recorder->capacity, word->address, word->value, word->known);
    }
}

bool protect_with_key(const struct recorder *recorder, void *memory, size_t size) {
    return recorder->key < 0 || RECORDER_SYSCALL(pkey_mprotect, memory, size,
                                                 PROT_READ | PROT_WRITE, recorder->key) == 0;
}

/* Moves the mapping to another part of its file, which takes no descriptor. */
static bool take_shared_trace(struct recorder *recorder, size_t size) {
    /* In another PID namespace, the worker couldn't tell when we have ended. */
    if (!recorder->has_worker || RECORDER_SYSCALL(getppid) == 0)
        return false;
    int32_t pid = (int32_t)RECORDER_SYSCALL(getpid), *owners = recorder->roster.owners;
    for (uint32_t i = 0; i < recorder->trace_count; i++)
        if (!ASC_READ(owners[i]) && ASC_SWAP(owners[i], 0, pid)) {
            recorder->trace_index = i;
            size_t page = (sizeof recorder->roster + i * size) / ASC_PAGE_SIZE;
            return RECORDER_SYSCALL(remap_file_pages, &recorder->trace, size, 0, page,
                                    MAP_NONBLOCK) == 0;
        }
    return false;
}

/* The process then checks its full buffers itself. */
static bool take_private_trace(struct recorder *recorder, size_t size) {
    recorder->has_worker = false;
    return RECORDER_SYSCALL(mmap, &recorder->roster, sizeof recorder->roster + size,
                            PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1) >= 0;
}

void move_home(struct recorder *recorder) {
    size_t size = asc_trace_size(recorder->capacity);
    uint64_t mask = set_signal_mask(~0ull);
    if (ASC_SWAP(recorder->residence, AWAY, MOVING)) {
        if (!(take_shared_trace(recorder, size) || take_private_trace(recorder, size)) ||
            !protect_with_key(recorder, &recorder->roster, sizeof recorder->roster + size))
            die();
        inherit(recorder);
        recorder->threads_seen = 0;
        ASC_PUBLISH(recorder->residence, AT_HOME);
    }
    set_signal_mask(mask);
    while (ASC_READ(recorder->residence) != AT_HOME)
        __builtin_ia32_pause();
}
