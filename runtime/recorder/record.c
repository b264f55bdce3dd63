/* Writes events. A signal handler counts as one more thread, so nothing here waits for a lock. */
#include "recorder.h"

#include <linux/futex.h>
#include <linux/time_types.h>

#define LIES_AT(offset, type, field) _Static_assert(offsetof(struct type, field) == offset, #field)
LIES_AT(SETTINGS_IS_QUICK, settings, has_thread_ids);
LIES_AT(SETTINGS_KEY_BITS, settings, key_bits);
LIES_AT(SETTINGS_EXPOSED, settings, exposed);
LIES_AT(ACCESS_FIRST, asc_access, first);
LIES_AT(ACCESS_STARTS, asc_access, starts);
LIES_AT(ACCESS_TAG, asc_access, index);
LIES_AT(ACCESS_SIZE, asc_access, size);
LIES_AT(ACCESS_SIZE + 2, asc_access, op);
LIES_AT(RECORDER_OUTDATED, recorder, bequest.is_outdated);
LIES_AT(RECORDER_LANE_OF, recorder, lane_of);
LIES_AT(RECORDER_CLOCK, recorder, trace.progress.clock);
LIES_AT(RECORDER_LANES + LANE_HOLDER, recorder, trace.progress.lanes[0].holder);
LIES_AT(RECORDER_LANES + (1 << LANE_SHIFT) + LANE_WRITTEN, recorder,
        trace.progress.lanes[1].written);
LIES_AT(RECORDER_EVENTS + (1 << EVENTS_SHIFT), recorder, trace.events[1][0]);
LIES_AT(RECORDER_EVENTS + 32 * LANE_EVENTS + 24, recorder, trace.events[1][0].access);

/* Above its address, a holder may bear the number of the last suspicion that fell on it. */
#define SUSPICION_SHIFT 48

static uintptr_t mark_of(uint64_t holder) {
    return holder & ((1ull << SUSPICION_SHIFT) - 1);
}

/* A handler may jump out of the recorder for good. Its frame is overwritten sooner or later. */
static void free_abandoned_lanes(struct recorder *recorder) {
    for (uint32_t i = 0; i < ASC_LANES; i++) {
        uint64_t *holder = &recorder->trace.progress.lanes[i].holder, seen = ASC_READ(*holder);
        /* A live holder wipes this out when it lets go, so a later one is never taken for it. */
        uint64_t number = __sync_fetch_and_add(&recorder->suspicions, 1) % UINT16_MAX + 1;
        uint64_t suspect = mark_of(seen) | number << SUSPICION_SHIFT;
        if (!seen || !ASC_SWAP(*holder, seen, suspect))
            continue;
        /* The kernel does the reading, since that stack may have gone. */
        long result = RECORDER_SYSCALL(futex, mark_of(seen), FUTEX_WAIT, MARK,
                                       &(struct __kernel_timespec){0});
        if (result == -EAGAIN || result == -EFAULT)
            ASC_SWAP(*holder, suspect, 0);
    }
}

static uint32_t own_lane(struct recorder *recorder) {
    uint32_t hash = settings.has_thread_ids ? (uint32_t)(thread_id() >> 12) * THREAD_HASH : 0;
    uint8_t *own = &recorder->lane_of[hash >> (32 - LANE_OF_BITS)];
    if (!*own)
        *own = (uint8_t)(__sync_fetch_and_add(&recorder->threads_seen, 1) % ASC_LANES + 1);
    return *own - 1u;
}

/* A holder whose mark lay where ours does has been abandoned. */
static bool try_to_hold(struct asc_lane *lane, volatile uint32_t *mark) {
    uint64_t holder = ASC_READ(lane->holder);
    return (!holder || mark_of(holder) == (uintptr_t)mark) &&
           ASC_SWAP(lane->holder, holder, (uintptr_t)mark);
}

/* A buffer is written to only once all of its last filling has been checked. */
static bool has_room(const struct asc_lane *lane) {
    return lane->written % ASC_BUFFER_EVENTS ||
           lane->written - ASC_READ(lane->checked) <= ASC_BUFFER_EVENTS;
}

/* The thread's own, unless it was interrupted there, or shares it with one that is writing. */
static uint32_t hold_lane(struct recorder *recorder, volatile uint32_t *mark) {
    struct asc_progress *progress = &recorder->trace.progress;
    for (uint32_t own = own_lane(recorder), tried = 0;;) {
        uint32_t index = (own + tried) % ASC_LANES;
        for (uint32_t count; (count = ASC_READ(progress->lane_count)) <= index;)
            ASC_SWAP(progress->lane_count, count, index + 1);
        if (!try_to_hold(&progress->lanes[index], mark)) {
            if (++tried % ASC_LANES == 0)
                free_abandoned_lanes(recorder);
        } else if (has_room(&progress->lanes[index])) {
            return index;
        } else {
            ASC_PUBLISH(progress->lanes[index].holder, 0);
            catch_up(recorder, false);
        }
    }
}

static void hand_over(struct recorder *recorder) {
    struct asc_roster *roster = &recorder->roster;
    __sync_fetch_and_or(&roster->full[recorder->trace_index / 64],
                        1ull << recorder->trace_index % 64);
    if (ASC_READ(roster->is_asleep) && ASC_SWAP(roster->is_asleep, true, false))
        RECORDER_SYSCALL(futex, &roster->is_asleep, FUTEX_WAKE, 1);
}

/* The stamp of a value is one at which no store began or ended while it was read. */
static void stamp(struct asc_trace_event *event, uint64_t *clock) {
    if (event->op == ASC_MEMORY_OP_BEGIN_STORE || event->op == ASC_MEMORY_OP_FORGET) {
        event->stamp = __sync_add_and_fetch(clock, 2);
        return;
    }
    bool loads = event->op == ASC_MEMORY_OP_LOAD;
    uint64_t before;
    do {
        before = ASC_READ(*clock);
        /* A word never crosses a page, so all of it can be read wherever a part of it can. */
        event->value = ASC_READ(*(const uint64_t *)asc_word_of(event));
    } while (loads ? ASC_READ(*clock) != before : !ASC_SWAP(*clock, before, before + 2));
    event->stamp = before + (loads ? 1 : 2);
}

/* Returns the event's value. */
static uint64_t append(struct recorder *recorder, struct asc_trace_event event,
                       volatile uint32_t *mark) {
    uint32_t index = hold_lane(recorder, mark);
    struct asc_lane *lane = &recorder->trace.progress.lanes[index];
    uint64_t position = lane->written;
    stamp(&event, &recorder->trace.progress.clock);
    recorder->trace.events[index][position++ % ASC_LANE_EVENTS] = event;
    ASC_PUBLISH(lane->written, position);
    ASC_PUBLISH(lane->holder, 0);
    /* In this order: a bequest that clears the flag then sees the event. */
    if (event.op == ASC_MEMORY_OP_BEGIN_STORE)
        ASC_PUBLISH(*outdated_flag(recorder, event.address), true);
    if (position % ASC_BUFFER_EVENTS == 0)
        hand_over(recorder);
    return event.value;
}

static void forget(struct recorder *recorder, const uint64_t range[2], volatile uint32_t *mark) {
    append(recorder, (struct asc_trace_event){range[0], range[1], .op = ASC_MEMORY_OP_FORGET},
           mark);
    for (size_t i = 0; i < range[1] / 8 + 2 && i < OUTDATED_FLAGS; i++)
        ASC_PUBLISH(*outdated_flag(recorder, range[0] + 8 * i), true);
}

/* Makes an event for each word that the operand and the variable share, unless it is off. */
static uint64_t record_words(struct recorder *recorder, uintptr_t address,
                             const struct asc_access *access, volatile uint32_t *mark) {
    uintptr_t operand_end = address + access->size;
    uintptr_t first = access->extent ? (uintptr_t)from_preamble(access->first) : address;
    uintptr_t end = access->extent ? first + access->extent : operand_end;
    first = first > address ? first : address;
    end = end < operand_end ? end : operand_end;

    uint64_t operand = 0;
    for (uintptr_t word = address & ~7ul; word < operand_end; word += 8) {
        uintptr_t from = first > word ? first : word, to = end < word + 8 ? end : word + 8;
        struct asc_trace_event event = {from, (uintptr_t)mark, .access = access->index,
                                        .size = (uint16_t)(to - from), .op = access->op};
        uint64_t value = 0;
        if (recorder && from < to)
            value = append(recorder, event, mark);
        else if (access->op == ASC_MEMORY_OP_LOAD && access->size <= 8)
            value = *(const uint64_t *)word;
        operand |=
            word <= address ? value >> 8 * (address - word) : value << 8 * (word - address) % 64;
    }
    return operand;
}

static __attribute__((noinline)) uint64_t
record_inside(uintptr_t address, const struct asc_access *access, volatile uint32_t *mark) {
    struct visit visit = enter_recorder();
    uint64_t operand = 0;
    if (access->op == ASC_MEMORY_OP_FORGET)
        forget(visit.recorder, (const uint64_t *)address, mark);
    else
        operand = record_words(visit.recorder, address, access, mark);
    leave_recorder(visit);
    return operand;
}

uint64_t record(uintptr_t address, const struct asc_access *access, volatile uint32_t *mark) {
    /* A library's constructor may call into the program before admission. */
    if (!settings.is_on)
        return record_words(NULL, address, access, mark);
    *mark = MARK;
    uint64_t operand = record_inside(address, access, mark);
    wipe_stack(DEEPEST_CHECK);
    return operand;
}
