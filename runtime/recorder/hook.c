/* The check before a sensitive call, and what happens if it fails. */
#include "recorder.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <linux/time_types.h>

#include "core/event.h"

void wipe_stack(size_t size) {
    volatile uint64_t frames[settings.exposed ? 1 : size / sizeof(uint64_t)];
    for (size_t i = 0; i < ASC_COUNT(frames); i++)
        frames[i] = 0;
}

static bool has_lost_worker(const struct recorder *recorder) {
    return ASC_READ(recorder->roster.worker) & FUTEX_OWNER_DIED;
}

/* With no worker left, no sensitive call will pass, and it may have died with the lock. */
static void drop_events(struct recorder *recorder) {
    for (struct asc_lane *lane = recorder->trace.progress.lanes;
         lane < recorder->trace.progress.lanes + ASC_LANES; lane++)
        ASC_PUBLISH(lane->checked, ASC_READ(lane->written));
}

/* Signals stay blocked while the lock is held, since a handler may need it too. */
static bool try_to_check(struct recorder *recorder, bool forks) {
    struct asc_trace *trace = &recorder->trace;
    uint64_t mask = set_signal_mask(~0ull);
    bool has_lock = ASC_SWAP(trace->lock, ASC_UNLOCKED, ASC_LOCKED);
    if (has_lock && forks)
        bequeath(recorder);
    else if (has_lock)
        asc_trace_check(trace, recorder->capacity);
    if (has_lock && asc_trace_unlock(trace))
        RECORDER_SYSCALL(futex, &trace->lock, FUTEX_WAKE, INT32_MAX);
    set_signal_mask(mask);
    return has_lock;
}

void catch_up(struct recorder *recorder, bool forks) {
    static const struct __kernel_timespec between_looks_at_worker = {.tv_nsec = 100000000};
    enum asc_lock *lock = &recorder->trace.lock;
    while (!has_lost_worker(recorder)) {
        /* A buffer takes the worker less time than falling asleep would take us. */
        for (unsigned spins = 1000; spins && ASC_READ(*lock) != ASC_UNLOCKED; spins--)
            __builtin_ia32_pause();
        if (ASC_SWAP(*lock, ASC_LOCKED, ASC_AWAITED) || ASC_READ(*lock) == ASC_AWAITED)
            RECORDER_SYSCALL(futex, lock, FUTEX_WAIT, ASC_AWAITED, &between_looks_at_worker);
        else if (try_to_check(recorder, forks))
            return;
    }
    drop_events(recorder);
}

static void describe(struct asc_corruption *corruption, const struct asc_alarm *alarm) {
    const struct asc_recording *recording = own_recording();
    const struct asc_access *access = from_preamble(recording->accesses);
    access += alarm->access < recording->access_count ? alarm->access : 0;
    *corruption = (struct asc_corruption){.stored = alarm->stored, .loaded = alarm->loaded};
    struct asc_text variable = {corruption->variable, ASC_NAME_SIZE - 1, 0};
    asc_put(&variable, from_preamble(access->variable));
    uint64_t first = (uintptr_t)from_preamble(access->first);
    if (!access->extent || alarm->address != first) {
        asc_put(&variable, access->extent ? "+" : " at ");
        asc_put_hex(&variable, alarm->address - (access->extent ? first : 0));
    }
    asc_put(&(struct asc_text){corruption->load, ASC_NAME_SIZE - 1, 0},
            from_preamble(access->place));
}

/* Returns only in audit mode. Otherwise the alarm stays, for the other threads to meet. */
static __attribute__((noinline)) void stop(struct recorder *recorder, struct asc_call *call) {
    struct asc_alarm *alarm = &recorder->trace.progress.alarm;
    enum asc_verdict verdict = alarm->cause == ASC_CORRUPTED ? ASC_VIOLATES_DATA
                               : alarm->cause == ASC_FULL    ? ASC_VIOLATES_CAPACITY
                                                             : ASC_VIOLATES_WORKER;
    struct asc_corruption corruption, *described = NULL;
    if (verdict == ASC_VIOLATES_DATA)
        describe(described = &corruption, alarm);
    call->architecture = ASC_NATIVE_ARCHITECTURE;
    uint64_t mask = set_signal_mask(~0ull);
    if (!recorder->is_traced)
        report_and_die(&(struct asc_event){*call, verdict, .details.corruption = described});
    /* A filter of the program's own might answer in the tracer's place. */
    if (SYSCALL(prctl, ASC_RECORDING, ASC_CHECK_HAS_FAILED, verdict, call, described) !=
        ASC_RECORDING)
        die();
    ASC_PUBLISH(alarm->cause, ASC_QUIET);
    set_signal_mask(mask);
}

static bool copies_memory(const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    if (call->number == ASC_NR_clone3)
        return arguments[0] >= ASC_PAGE_SIZE && arguments[1] >= sizeof(uint64_t) &&
               !(*(const uint64_t *)arguments[0] & CLONE_VM);
    return call->number == ASC_NR_fork ||
           (call->number == ASC_NR_clone && !(arguments[0] & CLONE_VM));
}

static __attribute__((noinline)) void check_before(struct asc_call *call) {
    bool forks = copies_memory(call);
    struct visit visit = enter_recorder();
    struct recorder *recorder = visit.recorder;
    if (asc_has_number(own_header()->sensitive, call->number) &&
        (forks || has_lost_worker(recorder) ||
         !asc_trace_skim(&recorder->trace, recorder->capacity))) {
        catch_up(recorder, forks);
        if (ASC_READ(recorder->trace.progress.alarm.cause) || has_lost_worker(recorder))
            stop(recorder, call);
    }
    leave_recorder(visit);
}

void hook(struct asc_call *call) {
    if (settings.is_on) {
        check_before(call);
        wipe_stack(DEEPEST_CHECK);
    }
}
