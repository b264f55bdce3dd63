/* The hook checks the access log before a sensitive call, and stops the call if the check fails. */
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
    return ASC_READ(recorder->shared_index.worker) & FUTEX_OWNER_DIED;
}

/*
 * Without its worker, the process passes no sensitive call, so the events no longer matter. They
 * can't be checked here either, because the worker may have died holding the lock.
 */
static void drop_events(struct recorder *recorder) {
    for (struct asc_lane *lane = recorder->log.progress.lanes;
         lane < recorder->log.progress.lanes + ASC_LANES; lane++)
        ASC_PUBLISH(lane->checked, ASC_READ(lane->written));
}

/* Signals stay blocked while the lock is held, since a handler may need it too. */
static bool try_to_check(struct recorder *recorder, bool forks) {
    struct asc_access_log *log = &recorder->log;
    uint64_t mask = set_signal_mask(~0ull);
    bool has_lock = ASC_SWAP(log->lock, ASC_UNLOCKED, ASC_LOCKED);
    if (has_lock && forks)
        take_snapshot(recorder);
    else if (has_lock)
        asc_access_log_check(log, recorder->capacity);
    if (has_lock && asc_access_log_unlock(log))
        RECORDER_SYSCALL(futex, &log->lock, FUTEX_WAKE, INT32_MAX);
    set_signal_mask(mask);
    return has_lock;
}

void check_log(struct recorder *recorder, bool forks) {
    static const struct __kernel_timespec worker_poll_interval = {.tv_nsec = 100000000};
    enum asc_lock *lock = &recorder->log.lock;
    while (!has_lost_worker(recorder)) {
        /*
         * The worker checks a buffer faster than this thread could sleep and wake, so it spins
         * first.
         */
        for (unsigned spins = 1000; spins && ASC_READ(*lock) != ASC_UNLOCKED; spins--)
            __builtin_ia32_pause();
        if (ASC_SWAP(*lock, ASC_LOCKED, ASC_AWAITED) || ASC_READ(*lock) == ASC_AWAITED)
            RECORDER_SYSCALL(futex, lock, FUTEX_WAIT, ASC_AWAITED, &worker_poll_interval);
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
    struct asc_text variable = {.bytes = corruption->variable, .capacity = ASC_NAME_SIZE - 1};
    asc_put(&variable, from_preamble(access->variable));
    uint64_t first = (uintptr_t)from_preamble(access->first);
    if (!access->extent || alarm->address != first) {
        asc_put(&variable, access->extent ? "+" : " at ");
        asc_put_hex(&variable, alarm->address - (access->extent ? first : 0));
    }
    asc_put(&(struct asc_text){.bytes = corruption->load, .capacity = ASC_NAME_SIZE - 1},
            from_preamble(access->place));
}

/*
 * Returns only in audit mode. Otherwise the alarm stays set, so that it stops the other threads
 * too.
 */
static __attribute__((noinline)) void report_violation(struct recorder *recorder,
                                                       struct asc_call *call) {
    struct asc_alarm *alarm = &recorder->log.progress.alarm;
    enum asc_verdict verdict = alarm->cause == ASC_CORRUPTED ? ASC_VIOLATES_DATA
                               : alarm->cause == ASC_FULL    ? ASC_VIOLATES_CAPACITY
                                                             : ASC_VIOLATES_WORKER;
    struct asc_corruption corruption, *described = NULL;
    if (verdict == ASC_VIOLATES_DATA) {
        describe(&corruption, alarm);
        described = &corruption;
    }
    call->architecture = ASC_NATIVE_ARCHITECTURE;
    uint64_t mask = set_signal_mask(~0ull);
    if (!recorder->is_traced)
        report_and_die(&(struct asc_event){
            .call = *call, .violation = verdict, .details.corruption = described});
    /* A filter that the program has installed might answer in the tracer's place. */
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
    struct recorder_scope scope = enter_recorder();
    struct recorder *recorder = scope.recorder;
    if (asc_has_number(own_header()->sensitive, call->number) &&
        (forks || has_lost_worker(recorder) ||
         !asc_access_log_skim(&recorder->log, recorder->capacity))) {
        check_log(recorder, forks);
        if (ASC_READ(recorder->log.progress.alarm.cause) || has_lost_worker(recorder))
            report_violation(recorder, call);
    }
    leave_recorder(scope);
}

void hook(struct asc_call *call) {
    if (settings.is_on) {
        check_before(call);
        wipe_stack(DEEPEST_CHECK);
    }
}
