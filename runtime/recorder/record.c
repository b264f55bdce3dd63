/* Writes events. A signal handler counts as one more thread, so nothing here waits for a lock. */
#include "recorder.h"

#include <linux/futex.h>
#include <linux/time_types.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* A lane's holder is the address of this mark on its stack, under a few bits of the position. */
#define MARK 0x6c616e65u
#define HOLDER_SHIFT 48

static volatile uint32_t *mark_of(uint64_t holder) {
    return (volatile uint32_t *)(holder & ((1ull << HOLDER_SHIFT) - 1));
}

/* A handler may jump out of the recorder for good. Its frame is overwritten sooner or later. */
static void free_abandoned_lanes(struct recorder *recorder) {
    for (uint32_t i = 0; i < ASC_LANES; i++) {
        uint64_t *holder = &recorder->trace.progress.lanes[i].holder, seen = ASC_READ(*holder);
        /* The kernel does the reading, since that stack may have gone. */
        long result = seen ? RECORDER_SYSCALL(futex, mark_of(seen), FUTEX_WAIT, MARK,
                                              &(struct __kernel_timespec){0})
                           : 0;
        if (result == -EAGAIN || result == -EFAULT)
            ASC_SWAP(*holder, seen, 0);
    }
}

ALWAYS_INLINE uint8_t *lane_of_thread(struct recorder *recorder) {
    uint64_t hash = (recorder->has_thread_ids ? thread_id() : 0) * 0x9e3779b97f4a7c15;
    return &recorder->lane_of[(hash >> 32) % sizeof recorder->lane_of];
}

ALWAYS_INLINE bool try_to_hold(struct asc_lane *lane, volatile uint32_t *mark) {
    uint64_t holder = ASC_READ(lane->holder);
    return (!holder || mark_of(holder) == mark) &&
           ASC_SWAP(lane->holder, holder, (uintptr_t)mark | lane->written << HOLDER_SHIFT);
}

/* A buffer is written to only once all of its last filling has been checked. */
ALWAYS_INLINE bool has_room(const struct asc_lane *lane) {
    return lane->written % ASC_BUFFER_EVENTS ||
           lane->written - ASC_READ(lane->checked) <= ASC_BUFFER_EVENTS;
}

static uint32_t search_for_lane(struct recorder *recorder, volatile uint32_t *mark) {
    struct asc_progress *progress = &recorder->trace.progress;
    uint8_t *own = lane_of_thread(recorder);
    if (!*own)
        *own = (uint8_t)(__sync_fetch_and_add(&recorder->threads_seen, 1) % ASC_LANES + 1);
    for (uint32_t tried = 0;;) {
        uint32_t index = (*own - 1u + tried) % ASC_LANES;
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

ALWAYS_INLINE uint32_t hold_lane(struct recorder *recorder, volatile uint32_t *mark) {
    struct asc_progress *progress = &recorder->trace.progress;
    uint32_t index = *lane_of_thread(recorder) - 1u;
    if (!RARELY(index >= ASC_LANES || index >= progress->lane_count ||
                !try_to_hold(&progress->lanes[index], mark) || !has_room(&progress->lanes[index])))
        return index;
    index = search_for_lane(recorder, mark);
    wipe_stack();
    return index;
}

static void hand_over(struct recorder *recorder) {
    struct asc_roster *roster = &recorder->roster;
    __sync_fetch_and_or(&roster->full[recorder->trace_index / 64],
                        1ull << recorder->trace_index % 64);
    if (ASC_READ(roster->is_asleep) && ASC_SWAP(roster->is_asleep, true, false))
        RECORDER_SYSCALL(futex, &roster->is_asleep, FUTEX_WAKE, 1);
}

/* The stamp of a value is one at which no store began or ended while it was read. */
ALWAYS_INLINE void stamp(struct asc_trace_event *event, uint64_t *clock) {
    if (event->deed == ASC_BEGIN_STORE || event->deed == ASC_FORGET) {
        event->stamp = __sync_add_and_fetch(clock, 2);
        return;
    }
    uint64_t before;
    do {
        before = ASC_READ(*clock);
        event->value = ASC_READ(*(const uint64_t *)event->word);
    } while (event->deed == ASC_LOAD ? ASC_READ(*clock) != before
                                     : !ASC_SWAP(*clock, before, before + 2));
    event->stamp = before + (event->deed == ASC_LOAD ? 1 : 2);
}

/* Returns the event's value. */
ALWAYS_INLINE uint64_t append(struct recorder *recorder, struct asc_trace_event event,
                              volatile uint32_t *mark) {
    uint32_t index = hold_lane(recorder, mark);
    struct asc_lane *lane = &recorder->trace.progress.lanes[index];
    uint64_t position = lane->written;
    stamp(&event, &recorder->trace.progress.clock);
    recorder->trace.events[index][position++ % ASC_LANE_EVENTS] = event;
    ASC_PUBLISH(lane->written, position);
    ASC_PUBLISH(lane->holder, 0);
    if (RARELY(position % ASC_BUFFER_EVENTS == 0)) {
        hand_over(recorder);
        wipe_stack();
    }
    return event.value;
}

/* Records the part of one word that lies between `first` and `end`, and returns all of it. */
ALWAYS_INLINE uint64_t record_word(struct recorder *recorder, const struct asc_access *access,
                                   uintptr_t word, uintptr_t first, uintptr_t end) {
    volatile uint32_t mark = MARK;
    first = first > word ? first : word;
    end = end < word + 8 ? end : word + 8;
    if (first >= end)
        return access->effects == ASC_EFFECT_LOADS && access->size <= 8 ? *(const uint64_t *)word
                                                                        : 0;

    uint64_t value = 0;
    struct asc_trace_event event = {
        .word = word,
        .value = (uintptr_t)&mark,
        .access = (uint32_t)(access - recorder->accesses),
        .first_byte = (uint8_t)(first - word),
        .byte_count = (uint8_t)(end - first),
    };
    if (access->effects & ASC_EFFECT_LOADS) {
        event.deed = ASC_LOAD;
        value = append(recorder, event, &mark);
    }
    if (access->effects & ASC_EFFECT_WILL_STORE) {
        event.deed = ASC_BEGIN_STORE;
        append(recorder, event, &mark);
        /* In this order: a bequest that clears the flag then sees the event. */
        ASC_PUBLISH(*outdated_flag(recorder, word), true);
    }
    if (access->effects & ASC_EFFECT_HAS_STORED) {
        event.deed = ASC_END_STORE;
        append(recorder, event, &mark);
    }
    return value;
}

static __attribute__((noinline)) void forget(struct recorder *recorder, const uint64_t range[2]) {
    volatile uint32_t mark = MARK;
    append(recorder, (struct asc_trace_event){range[0], range[1], .deed = ASC_FORGET}, &mark);
    for (size_t i = 0; i < range[1] / 8 + 2 && i < sizeof recorder->bequest.is_outdated; i++)
        ASC_PUBLISH(*outdated_flag(recorder, range[0] + 8 * i), true);
}

uint64_t record(uintptr_t address, const struct asc_access *access) {
    uintptr_t operand_end = address + access->size, first = address, end = operand_end;
    if (access->extent) {
        uintptr_t start = (uintptr_t)from_preamble(access->first);
        first = start > first ? start : first;
        end = start + access->extent < end ? start + access->extent : end;
    }
    /* A library's constructor may call into the program before admission. */
    bool is_on = settings.is_on;
    struct visit visit = is_on ? enter_recorder() : (struct visit){0};
    if (RARELY(!is_on || access->effects == ASC_EFFECT_FORGETS)) {
        if (is_on)
            forget(visit.recorder, (const uint64_t *)address);
        end = first;
    }

    /* A word never crosses a page, so all of it can be read wherever a part of it can. */
    uint64_t operand = 0;
    for (uintptr_t word = address & ~7ul; word < operand_end; word += 8) {
        uint64_t value = record_word(visit.recorder, access, word, first, end);
        operand |=
            word <= address ? value >> 8 * (address - word) : value << 8 * (word - address) % 64;
    }
    if (is_on)
        leave_recorder(visit);
    return operand;
}
