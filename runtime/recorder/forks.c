/*
 * Gives a forked child an access log of its own.
 *
 * The log is shared memory, because the worker must see it, so a fork doesn't copy it. Before a
 * fork, the parent therefore takes a snapshot of the remembered words in private memory. Other
 * threads may store between the snapshot and the fork. They flag each such word as outdated, also
 * in private memory, so the child's flags match its variables.
 */
#include "recorder.h"

#include <linux/mman.h>

/*
 * The child's clock skips this far, past any stamp that was given between the snapshot and the
 * fork.
 */
#define CLOCK_LEAP (1ull << 32)

void take_snapshot(struct recorder *recorder) {
    struct asc_access_log *log = &recorder->log;
    ASC_PUBLISH(recorder->snapshot.is_complete, false);
    __builtin_memset(recorder->snapshot.is_outdated, false, sizeof recorder->snapshot.is_outdated);
    __sync_synchronize();
    asc_access_log_check(log, recorder->capacity);
    uint32_t count = ASC_READ(log->word_count);
    count = count < recorder->capacity ? count : recorder->capacity;
    recorder->snapshot.count = count;
    __builtin_memcpy(recorder->snapshot.words, log->words, count * sizeof *log->words);
    recorder->snapshot.clock = log->progress.clock & ~1ull;
    ASC_PUBLISH(recorder->snapshot.is_complete, true);
}

static void restore_snapshot(struct recorder *recorder) {
    struct asc_access_log *log = &recorder->log;
    log->applied = log->progress.clock = recorder->snapshot.clock + CLOCK_LEAP;
    for (uint32_t i = 0; recorder->snapshot.is_complete && i < recorder->snapshot.count; i++) {
        const struct asc_word *word = &recorder->snapshot.words[i];
        if (word->known && !word->stores_under_way && !*outdated_flag(recorder, word->address))
            asc_access_log_remember(log, recorder->capacity, word->address, word->value,
                                    word->known);
    }
}

bool protect_with_key(const struct recorder *recorder, void *memory, size_t size) {
    return recorder->key < 0 || RECORDER_SYSCALL(pkey_mprotect, memory, size,
                                                 PROT_READ | PROT_WRITE, recorder->key) == 0;
}

/*
 * Claims a free log in the worker's file. remap_file_pages moves the mapping there without a
 * descriptor.
 */
static bool take_shared_log(struct recorder *recorder, size_t size) {
    /* In another PID namespace, the worker couldn't tell when this process has ended. */
    if (!recorder->has_worker || RECORDER_SYSCALL(getppid) == 0)
        return false;
    int32_t pid = (int32_t)RECORDER_SYSCALL(getpid), *owners = recorder->shared_index.owners;
    for (uint32_t i = 0; i < recorder->log_count; i++)
        if (!ASC_READ(owners[i]) && ASC_SWAP(owners[i], 0, pid)) {
            recorder->log_index = i;
            size_t page = (sizeof recorder->shared_index + i * size) / ASC_PAGE_SIZE;
            return RECORDER_SYSCALL(remap_file_pages, &recorder->log, size, 0, page,
                                    MAP_NONBLOCK) == 0;
        }
    return false;
}

/* With a private log, the process has no worker, and checks its full buffers itself. */
static bool take_private_log(struct recorder *recorder, size_t size) {
    recorder->has_worker = false;
    return RECORDER_SYSCALL(mmap, &recorder->shared_index, sizeof recorder->shared_index + size,
                            PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1) >= 0;
}

void take_own_log(struct recorder *recorder) {
    size_t size = asc_access_log_size(recorder->capacity);
    uint64_t mask = set_signal_mask(~0ull);
    if (ASC_SWAP(recorder->log_state, LOG_IS_INHERITED, LOG_IS_CHANGING)) {
        if (!(take_shared_log(recorder, size) || take_private_log(recorder, size)) ||
            !protect_with_key(recorder, &recorder->shared_index,
                              sizeof recorder->shared_index + size))
            die();
        restore_snapshot(recorder);
        recorder->threads_seen = 0;
        ASC_PUBLISH(recorder->log_state, LOG_IS_OWN);
    }
    set_signal_mask(mask);
    while (ASC_READ(recorder->log_state) != LOG_IS_OWN)
        __builtin_ia32_pause();
}
