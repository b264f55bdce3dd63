/*
 * Records a program's protected loads and stores, and has them checked before each sensitive call.
 * Any of this may be interrupted by a signal handler that enters it again, unless it says
 * otherwise.
 */
#pragma once

#include "core/trace.h"
#include "offsets.h"
#include "processor_x86_64.h"
#include "start.h"
#include "support/runtime.h"

#define RECORDER_SYSCALL(...) CALL_PADDED(recorder_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
long recorder_call(long a, long b, long c, long d, long e, long f, long number);
extern const char recorder_site[];

/* One mapping, under a protection key if there are any. All that holds a pointer is private. */
struct recorder {
    struct recorder *self;
    uint32_t capacity;
    bool is_traced, has_worker;
    uint32_t trace_index, trace_count;
    int key; /* or -1 */
    uint32_t threads_seen, suspicions;

    /* What a forked child starts from. */
    struct {
        struct asc_word *words;
        uint32_t count;
        uint64_t clock;
        bool is_whole;
        _Alignas(64) uint8_t is_outdated[OUTDATED_FLAGS]; /* by a hash of the word */
    } bequest;

    /* A fork wipes this page. */
    _Alignas(ASC_PAGE_SIZE) enum { AWAY, MOVING, AT_HOME } residence;
    _Alignas(2048) uint8_t lane_of[1 << LANE_OF_BITS]; /* by a thread's hash: its lane plus one */
    /* Shared with the worker, if there is one. */
    struct asc_roster roster;
    struct asc_trace trace;
};

/* A page that runtime.ld places, and that is read-only once `main` runs. */
extern struct settings {
    bool is_on;
    bool has_thread_ids;      /* false until it is on */
    uint32_t key_bits;        /* in PKRU */
    struct recorder *exposed; /* NULL where only a segment register knows */
} settings;

static inline const void *from_preamble(int64_t offset) {
    return (const void *)((uintptr_t)&preamble + (uintptr_t)offset);
}

static inline const struct asc_recording *own_recording(void) {
    return from_preamble(own_header()->recording);
}

static inline uint8_t *outdated_flag(struct recorder *recorder, uint64_t word) {
    return &recorder->bequest.is_outdated[word / 8 % sizeof recorder->bequest.is_outdated];
}

/* Returns the mask to restore. */
static inline uint64_t set_signal_mask(uint64_t mask) {
    uint64_t previous = 0;
    RECORDER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, &previous, sizeof mask);
    return previous;
}

/* Gives a forked child a trace of its own. */
void move_home(struct recorder *recorder);
/* With the lock and no signals: keeps a private copy of the words, for a fork to inherit. */
void bequeath(struct recorder *recorder);
bool protect_with_key(const struct recorder *recorder, void *memory, size_t size);

/* Overwrites what the caller's callees have left on the stack, which may show where we hide. */
void wipe_stack(size_t size);
#define DEEPEST_CHECK 768

struct visit {
    struct recorder *recorder;
    uint32_t rights; /* to restore */
};

static inline struct visit enter_recorder(void) {
    uint32_t rights = settings.key_bits ? open_key(settings.key_bits) : 0;
    struct recorder *recorder = settings.exposed ? settings.exposed : hidden_pointer();
    if (ASC_READ(recorder->residence) != AT_HOME)
        move_home(recorder);
    return (struct visit){recorder, rights};
}

static inline void leave_recorder(struct visit visit) {
    if (settings.key_bits)
        set_rights(visit.rights);
}

/* Returns once all that has been written is checked, or can no longer matter. */
void catch_up(struct recorder *recorder, bool forks);

/* What the stubs call, through their gates. `record` returns an operand of up to eight bytes. */
uint64_t record(uintptr_t address, const struct asc_access *access, volatile uint32_t *mark);
void hook(struct asc_call *call);

/* Points the libraries' sensitive sites at their stubs, or refuses the start. */
void redirect_libraries(const struct asc_recording *recording);
