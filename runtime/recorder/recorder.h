/*
 * The recorder writes a program's protected loads and stores to the access log, and has the log
 * checked before each sensitive call. Unless its comment says otherwise, each function may be
 * interrupted by a signal handler that enters the recorder again.
 */
#pragma once

#include "core/access_log.h"
#include "offsets.h"
#include "processor_x86_64.h"
#include "start.h"
#include "support/runtime.h"

#define RECORDER_SYSCALL(...) CALL_PADDED(recorder_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
long recorder_call(long a, long b, long c, long d, long e, long f, long number);
extern const char recorder_site[];

/*
 * The recorder's state is one mapping, under a protection key if the processor has them. No part
 * that holds a pointer is shared with the worker.
 */
struct recorder {
    struct recorder *self;
    uint32_t capacity;
    bool is_traced, has_worker;
    uint32_t log_index, log_count;
    int key; /* the protection key, or -1 */
    uint32_t threads_seen, holder_tags;

    /* A forked child starts from this snapshot of the remembered words. */
    struct {
        struct asc_word *words;
        uint32_t count;
        uint64_t clock;
        bool is_complete;
        _Alignas(64) uint8_t
            is_outdated[OUTDATED_FLAGS]; /* indexed by a hash of the word's address */
    } snapshot;

    /* A fork wipes this page, so a child finds LOG_IS_INHERITED here. */
    _Alignas(ASC_PAGE_SIZE) enum { LOG_IS_INHERITED, LOG_IS_CHANGING, LOG_IS_OWN } log_state;
    _Alignas(2048) uint8_t lane_of[1 << LANE_OF_BITS]; /* for each thread hash, the lane plus one */
    /* The rest is shared with the worker, if there is one. */
    struct asc_log_index shared_index;
    struct asc_access_log log;
};

/* runtime.ld places this page, which is read-only by the time that `main` runs. */
extern struct settings {
    bool is_on;
    bool has_thread_ids;      /* rdfsbase works; false until the recorder is on */
    uint32_t key_bits;        /* the key's bits in PKRU, or zero */
    struct recorder *exposed; /* NULL if only the base of gs holds the address */
} settings;

static inline const void *from_preamble(int64_t offset) {
    return (const void *)((uintptr_t)&preamble + (uintptr_t)offset);
}

static inline const struct asc_recording *own_recording(void) {
    return from_preamble(own_header()->recording);
}

static inline uint8_t *outdated_flag(struct recorder *recorder, uint64_t word) {
    return &recorder->snapshot.is_outdated[word / 8 % sizeof recorder->snapshot.is_outdated];
}

/* Returns the previous mask. */
static inline uint64_t set_signal_mask(uint64_t mask) {
    uint64_t previous = 0;
    RECORDER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, &previous, sizeof mask);
    return previous;
}

/* Gives a forked child an access log of its own. */
void take_own_log(struct recorder *recorder);
/*
 * Checks the log, and takes the snapshot for a fork. The caller holds the lock and blocks signals.
 */
void take_snapshot(struct recorder *recorder);
bool protect_with_key(const struct recorder *recorder, void *memory, size_t size);

/*
 * Overwrites what earlier calls have left on the stack, which could reveal the recorder's address.
 */
void wipe_stack(size_t size);
#define DEEPEST_CHECK 768

/* The recorder's memory is accessible between enter_recorder and leave_recorder. */
struct recorder_scope {
    struct recorder *recorder;
    uint32_t rights; /* the value of PKRU to restore */
};

static inline struct recorder_scope enter_recorder(void) {
    uint32_t rights = settings.key_bits ? open_key(settings.key_bits) : 0;
    struct recorder *recorder = settings.exposed ? settings.exposed : hidden_pointer();
    if (ASC_READ(recorder->log_state) != LOG_IS_OWN)
        take_own_log(recorder);
    return (struct recorder_scope){.recorder = recorder, .rights = rights};
}

static inline void leave_recorder(struct recorder_scope scope) {
    if (settings.key_bits)
        set_rights(scope.rights);
}

/*
 * Returns once every event so far is checked, or the worker has died. With `forks`, it also takes a
 * snapshot.
 */
void check_log(struct recorder *recorder, bool forks);

/*
 * The stubs call these through their gates. `record` returns a loaded operand of up to eight bytes.
 */
uint64_t record(uintptr_t address, const struct asc_access *access, volatile uint32_t *mark);
void hook(struct asc_call *call);

/* Points the libraries' sensitive sites at their stubs, or refuses the start. */
void redirect_libraries(const struct asc_recording *recording);
