/*
 * Writes events to the access log. A signal handler may interrupt this code and enter it again, so
 * no function here waits for a lane that is held.
 */
#include "recorder.h"

#include <linux/futex.h>
#include <linux/time_types.h>

#define ASSERT_OFFSET(offset, type, field)                                                         \
    _Static_assert(offsetof(struct type, field) == offset, #field)
ASSERT_OFFSET(SETTINGS_IS_QUICK, settings, has_thread_ids);
ASSERT_OFFSET(SETTINGS_KEY_BITS, settings, key_bits);
ASSERT_OFFSET(SETTINGS_EXPOSED, settings, exposed);
ASSERT_OFFSET(ACCESS_FIRST, asc_access, first);
ASSERT_OFFSET(ACCESS_STARTS, asc_access, starts);
ASSERT_OFFSET(ACCESS_TAG, asc_access, index);
ASSERT_OFFSET(ACCESS_SIZE, asc_access, size);
ASSERT_OFFSET(ACCESS_SIZE + 2, asc_access, op);
ASSERT_OFFSET(RECORDER_OUTDATED, recorder, snapshot.is_outdated);
ASSERT_OFFSET(RECORDER_LANE_OF, recorder, lane_of);
ASSERT_OFFSET(RECORDER_CLOCK, recorder, log.progress.clock);
ASSERT_OFFSET(RECORDER_LANES + LANE_HOLDER, recorder, log.progress.lanes[0].holder);
ASSERT_OFFSET(RECORDER_LANES + (1 << LANE_SHIFT) + LANE_WRITTEN, recorder,
              log.progress.lanes[1].written);
ASSERT_OFFSET(RECORDER_EVENTS + (1 << EVENTS_SHIFT), recorder, log.events[1][0]);
ASSERT_OFFSET(RECORDER_EVENTS + 32 * LANE_EVENTS + 24, recorder, log.events[1][0].access);

/* Above the mark's address, a lane's `holder` may have a tag from free_abandoned_lanes. */
#define HOLDER_TAG_SHIFT 48

static uintptr_t mark_of(uint64_t holder) {
    return holder & ((1ull << HOLDER_TAG_SHIFT) - 1);
}

/*
 * A signal handler may longjmp out of the recorder, and leave a lane held. That holder's mark is
 * overwritten sooner or later, and the lane can then be freed.
 */
static void free_abandoned_lanes(struct recorder *recorder) {
    for (uint32_t i = 0; i < ASC_LANES; i++) {
        uint64_t *holder = &recorder->log.progress.lanes[i].holder, seen = ASC_READ(*holder);
        /*
         * A live holder erases the tag when it releases the lane, so a later holder is never taken
         * for it.
         */
        uint64_t number = __sync_fetch_and_add(&recorder->holder_tags, 1) % UINT16_MAX + 1;
        uint64_t tagged = mark_of(seen) | number << HOLDER_TAG_SHIFT;
        if (!seen || !ASC_SWAP(*holder, seen, tagged))
            continue;
        /*
         * The futex call compares the mark, since a direct read would fault if that stack has gone.
         */
        long result = RECORDER_SYSCALL(futex, mark_of(seen), FUTEX_WAIT, MARK,
                                       &(struct __kernel_timespec){0});
        if (result == -EAGAIN || result == -EFAULT)
            ASC_SWAP(*holder, tagged, 0);
    }
}

static uint32_t own_lane(struct recorder *recorder) {
    uint32_t hash = settings.has_thread_ids ? (uint32_t)(thread_id() >> 12) * THREAD_HASH : 0;
    uint8_t *own = &recorder->lane_of[hash >> (32 - LANE_OF_BITS)];
    if (!*own)
        *own = (uint8_t)(__sync_fetch_and_add(&recorder->threads_seen, 1) % ASC_LANES + 1);
    return *own - 1u;
}

/* A holder whose mark had the same address as this one must have abandoned the lane. */
static bool try_to_hold(struct asc_lane *lane, volatile uint32_t *mark) {
    uint64_t holder = ASC_READ(lane->holder);
    return (!holder || mark_of(holder) == (uintptr_t)mark) &&
           ASC_SWAP(lane->holder, holder, (uintptr_t)mark);
}

/* A buffer is reused only after all of its previous events have been checked. */
static bool has_room(const struct asc_lane *lane) {
    return lane->written % ASC_BUFFER_EVENTS ||
           lane->written - ASC_READ(lane->checked) <= ASC_BUFFER_EVENTS;
}

/*
 * Takes the thread's own lane. If that is held, by interrupted code or by another thread that
 * shares it, takes the next free lane.
 */
static uint32_t hold_lane(struct recorder *recorder, volatile uint32_t *mark) {
    struct asc_progress *progress = &recorder->log.progress;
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
            check_log(recorder, false);
        }
    }
}

static void notify_worker(struct recorder *recorder) {
    struct asc_log_index *shared_index = &recorder->shared_index;
    __sync_fetch_and_or(&shared_index->full[recorder->log_index / 64],
                        1ull << recorder->log_index % 64);
    if (ASC_READ(shared_index->is_asleep) && ASC_SWAP(shared_index->is_asleep, true, false))
        RECORDER_SYSCALL(futex, &shared_index->is_asleep, FUTEX_WAKE, 1);
}

/*
 * Gives the event its stamp. A value is read again until no store began or ended during the read.
 */
static void stamp(struct asc_access_event *event, uint64_t *clock) {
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
static uint64_t append(struct recorder *recorder, struct asc_access_event event,
                       volatile uint32_t *mark) {
    uint32_t index = hold_lane(recorder, mark);
    struct asc_lane *lane = &recorder->log.progress.lanes[index];
    uint64_t position = lane->written;
    stamp(&event, &recorder->log.progress.clock);
    recorder->log.events[index][position++ % ASC_LANE_EVENTS] = event;
    ASC_PUBLISH(lane->written, position);
    ASC_PUBLISH(lane->holder, 0);
    /*
     * The flag is set after the event is written, so a snapshot that clears the flag sees the
     * event.
     */
    if (event.op == ASC_MEMORY_OP_BEGIN_STORE)
        ASC_PUBLISH(*outdated_flag(recorder, event.address), true);
    if (position % ASC_BUFFER_EVENTS == 0)
        notify_worker(recorder);
    return event.value;
}

static void forget(struct recorder *recorder, const uint64_t range[2], volatile uint32_t *mark) {
    append(recorder,
           (struct asc_access_event){
               .address = range[0], .value = range[1], .op = ASC_MEMORY_OP_FORGET},
           mark);
    for (size_t i = 0; i < range[1] / 8 + 2 && i < OUTDATED_FLAGS; i++)
        ASC_PUBLISH(*outdated_flag(recorder, range[0] + 8 * i), true);
}

/*
 * Writes an event for each word that the operand and the variable share, and returns a load's
 * operand. With a NULL recorder, it only does the load.
 */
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
        struct asc_access_event event = {.address = from,
                                         .value = (uintptr_t)mark,
                                         .access = access->index,
                                         .size = (uint16_t)(to - from),
                                         .op = access->op};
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
    struct recorder_scope scope = enter_recorder();
    uint64_t operand = 0;
    if (access->op == ASC_MEMORY_OP_FORGET)
        forget(scope.recorder, (const uint64_t *)address, mark);
    else
        operand = record_words(scope.recorder, address, access, mark);
    leave_recorder(scope);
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
