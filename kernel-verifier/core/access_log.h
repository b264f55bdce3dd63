/*
 * The access log holds a process's loads and stores of protected variables. The program writes it,
 * and the program or a worker checks it, so these layouts are part of ASC_FORMAT_VERSION.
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
#define ASC_CACHE_LINE 128 /* Processors fetch lines in pairs. */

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
    /* This is the whole word, or the stack's depth as a store begins, or a size to forget. */
    uint64_t value;
    uint64_t stamp; /* A load's stamp is odd. Every other operation advances the clock by two. */
    uint32_t access;
    uint16_t size, op;
};

static inline uint64_t asc_word_of(const struct asc_access_event *event) {
    return event->address & ~7ull;
}

/* A thread's two buffers. Positions count events from the start, and never wrap. */
struct asc_lane {
    /* This identifies who is writing an event, or is zero. */
    _Alignas(ASC_CACHE_LINE) uint64_t holder;
    uint64_t written;
    /* These events passed without the lock. Unlike `checked`, this frees no buffer. */
    uint64_t skimmed;
    _Alignas(ASC_CACHE_LINE) uint64_t checked;
    uint64_t limit; /* The running check stops here. */
};

/* The expected value of one 64-bit word of the program's memory. */
struct asc_word {
    uint64_t address; /* This is zero while the entry is free. */
    uint64_t value, known;
    uint64_t stamp; /* This is the stamp of the word's last store. */
    /* This is the access and stack depth of the last store, until any store ends. */
    uint64_t storer;
    uint32_t stores_under_way;
    uint32_t next; /* This is an index plus one, or zero. */
};

struct asc_alarm {
    enum { ASC_QUIET, ASC_CORRUPTED, ASC_FULL } cause;
    uint32_t access;
    uint64_t address, stored, loaded;
};

/* The only part of the log that a tracer has to read. */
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
    uint64_t applied; /* The words reflect all events up to this stamp. */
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

/* Returns whether anyone waits for the lock, and has to be woken. */
static inline bool asc_access_log_unlock(struct asc_access_log *log) {
    return __atomic_exchange_n(&log->lock, ASC_UNLOCKED, __ATOMIC_SEQ_CST) != ASC_LOCKED;
}

/* Judges every event that was written before the call. The caller must hold the lock. */
void asc_access_log_check(struct asc_access_log *log, uint32_t capacity);
/* Needs no lock. Returns true if only a few matching loads are unchecked, and there is no alarm. */
bool asc_access_log_skim(struct asc_access_log *log, uint32_t capacity);
/* Takes the bits of `value` under `mask` as stored. The caller must hold the lock. */
void asc_access_log_remember(struct asc_access_log *log, uint32_t capacity, uint64_t address,
                             uint64_t value, uint64_t mask);

#define ASC_MAX_ACCESS_LOGS 1024

struct asc_assignment {
    uint32_t version, capacity, log_count;
};

/* This starts the file that a process tree shares with its worker. Each process's log follows. */
struct asc_log_index {
    /* The worker reads this before admission. */
    _Alignas(ASC_PAGE_SIZE) struct asc_assignment assignment;
    uint32_t worker; /* The kernel marks this robust futex when the worker dies. */
    _Alignas(ASC_CACHE_LINE) uint32_t is_asleep;
    uint64_t full[ASC_MAX_ACCESS_LOGS / 64]; /* Each log with a full buffer has its bit set. */
    /* Each log has the pid of its process here, or zero. */
    int32_t owners[ASC_MAX_ACCESS_LOGS];
};
