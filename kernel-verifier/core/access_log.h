/*
 * The trace of a process's protected loads and stores, and its check. The program writes it, and
 * the program or a worker checks it, so these layouts are part of ASC_FORMAT_VERSION.
 *
 * A worker shares this memory with a program that may be in an attacker's hands. So it holds no
 * pointer, and the check bounds every index that it reads here.
 */
#pragma once

#include "asc_format.h"
#include "base.h"

#define ASC_LANES 32
#define ASC_BUFFER_EVENTS 1024
#define ASC_LANE_EVENTS (2 * ASC_BUFFER_EVENTS)
#define ASC_BUCKETS (1u << 18)
#define ASC_CACHE_LINE 128 /* processors fetch lines in pairs */

/* x86-64 orders plain accesses well enough, so these only restrain the compiler. */
#define ASC_READ(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define ASC_PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define ASC_SWAP(field, expected, desired) __sync_bool_compare_and_swap(&(field), expected, desired)

/*
 * A store makes two events, one on each side of its instruction. A load that overlaps them may
 * see either value and is not judged. That is how atomics and signal handlers need no lock.
 */
struct asc_access_event {
    uint64_t address;
    uint64_t value; /* all of that word; the stack's depth as a store begins; a size to forget */
    uint64_t stamp; /* a load's is odd, and every other operation moves the clock on by two */
    uint32_t access;
    uint16_t size, op;
};

static inline uint64_t asc_word_of(const struct asc_access_event *event) {
    return event->address & ~7ull;
}

/* A thread's two buffers. Positions count events from the start, and never wrap. */
struct asc_lane {
    _Alignas(ASC_CACHE_LINE) uint64_t holder; /* who is writing an event, or zero */
    uint64_t written;
    uint64_t skimmed; /* passed without the lock; unlike `checked`, it frees no buffer */
    _Alignas(ASC_CACHE_LINE) uint64_t checked;
    uint64_t limit; /* of the check that is under way */
};

/* A remembered word. */
struct asc_word {
    uint64_t address; /* zero while it is free */
    uint64_t value, known;
    uint64_t stamp;  /* of its last store */
    uint64_t storer; /* the access and stack depth of the last store, until any store ends */
    uint32_t stores_under_way;
    uint32_t next; /* an index plus one, or zero */
};

struct asc_alarm {
    enum { ASC_QUIET, ASC_CORRUPTED, ASC_FULL } cause;
    uint32_t access;
    uint64_t address, stored, loaded;
};

/* All that a tracer has to read. */
struct asc_progress {
    _Alignas(ASC_CACHE_LINE) uint64_t clock;
    _Alignas(ASC_CACHE_LINE) uint32_t lane_count;
    struct asc_alarm alarm;
    struct asc_lane lanes[ASC_LANES];
};

struct asc_access_log {
    struct asc_progress progress;
    /* The lock guards all that follows, and the alarm, `checked` and `limit`. */
    enum asc_lock { ASC_UNLOCKED, ASC_LOCKED, ASC_AWAITED } lock;
    uint64_t applied; /* the latest stamp that the words reflect */
    uint32_t word_count, first_free;
    _Alignas(ASC_PAGE_SIZE) struct asc_access_event events[ASC_LANES][ASC_LANE_EVENTS];
    uint32_t buckets[ASC_BUCKETS];
    struct asc_word words[];
};

static inline size_t asc_access_log_size(uint32_t capacity) {
    size_t size = sizeof(struct asc_access_log) + capacity * sizeof(struct asc_word);
    return (size + ASC_PAGE_SIZE - 1) / ASC_PAGE_SIZE * ASC_PAGE_SIZE;
}

static inline uint64_t asc_byte_mask(unsigned first, unsigned count) {
    return ~0ull >> (64 - 8 * count) % 64 << 8 * first % 64;
}

static inline uint64_t asc_lane_passed(const struct asc_lane *lane) {
    uint64_t checked = ASC_READ(lane->checked), skimmed = ASC_READ(lane->skimmed);
    return checked > skimmed ? checked : skimmed;
}

/* Returns whether anyone waits for it, and has to be woken. */
static inline bool asc_access_log_unlock(struct asc_access_log *trace) {
    return __atomic_exchange_n(&trace->lock, ASC_UNLOCKED, __ATOMIC_SEQ_CST) != ASC_LOCKED;
}

/* With the lock: judges every event that was written before the call. */
void asc_access_log_check(struct asc_access_log *trace, uint32_t capacity);
/* Without it: true if all that is left are a few loads that match, and there is no alarm. */
bool asc_access_log_skim(struct asc_access_log *trace, uint32_t capacity);
/* With the lock: takes the bits of `value` under `mask` as stored. */
void asc_access_log_remember(struct asc_access_log *trace, uint32_t capacity, uint64_t address,
                             uint64_t value, uint64_t mask);

#define ASC_MAX_ACCESS_LOGS 1024

struct asc_assignment {
    uint32_t version, capacity, trace_count;
};

/* Starts the file that a process tree shares with its worker. A trace for each process follows. */
struct asc_log_index {
    _Alignas(ASC_PAGE_SIZE) struct asc_assignment assignment; /* read before admission */
    uint32_t worker; /* a robust futex, which the kernel marks at a death */
    _Alignas(ASC_CACHE_LINE) uint32_t is_asleep;
    uint64_t full[ASC_MAX_ACCESS_LOGS / 64]; /* a bit for each trace with a full buffer */
    int32_t owners[ASC_MAX_ACCESS_LOGS];     /* a process, or zero */
};
