/* Replays the logged loads and stores in order, and raises an alarm at a load of a wrong value. */
#include "access_log.h"

/* With more unchecked events than this, taking the lock is worth its two system calls. */
#define SHORT_TAIL 256
/* Events are prefetched this far ahead, since they come from another core. */
#define EVENTS_AHEAD 32

struct checker {
    struct asc_access_log *log;
    uint32_t capacity;
};

/* Adjacent words get adjacent buckets, so that a program's globals touch few pages. */
static uint32_t *bucket_of(struct checker checker, uint64_t address) {
    return &checker.log->buckets[(address / 8 + (address >> 21) * 40503) % ASC_BUCKETS];
}

static struct asc_word *word_at(struct checker checker, uint32_t link) {
    return link - 1 < checker.capacity ? &checker.log->words[link - 1] : NULL;
}

static inline struct asc_word *find(struct checker checker, uint64_t address) {
    struct asc_word *word = word_at(checker, ASC_READ(*bucket_of(checker, address)));
    for (uint32_t left = checker.capacity; word && word->address != address; left--)
        word = left ? word_at(checker, ASC_READ(word->next)) : NULL;
    return word;
}

static void raise_alarm(struct asc_access_log *log, struct asc_alarm alarm) {
    struct asc_alarm *first = &log->progress.alarm;
    if (first->cause != ASC_QUIET)
        return;
    first->access = alarm.access;
    first->address = alarm.address;
    first->stored = alarm.stored;
    first->loaded = alarm.loaded;
    ASC_PUBLISH(first->cause, alarm.cause);
}

static struct asc_word *add(struct checker checker, uint64_t address) {
    struct asc_access_log *log = checker.log;
    uint32_t reused = ASC_READ(log->first_free), link = reused ? reused : log->word_count + 1;
    struct asc_word *word = word_at(checker, link);
    if (!word) {
        raise_alarm(log, (struct asc_alarm){.cause = ASC_FULL});
        return NULL;
    }
    log->first_free = reused ? word->next : 0;
    log->word_count += !reused;
    uint32_t *bucket = bucket_of(checker, address);
    *word = (struct asc_word){.address = address, .next = *bucket};
    ASC_PUBLISH(*bucket, link);
    return word;
}

static struct asc_word *find_or_add(struct checker checker, uint64_t address) {
    struct asc_word *word = find(checker, address);
    return word ? word : add(checker, address);
}

static void set_bits(struct asc_word *word, uint64_t value, uint64_t mask) {
    word->value = (word->value & ~mask) | (value & mask);
    ASC_PUBLISH(word->known, word->known | mask);
}

void asc_access_log_remember(struct asc_access_log *log, uint32_t capacity, uint64_t address,
                             uint64_t value, uint64_t mask) {
    struct asc_word *word =
        find_or_add((struct checker){.log = log, .capacity = capacity}, address);
    if (word)
        set_bits(word, value, mask);
}

static void forget_word(struct checker checker, uint64_t address, uint64_t start, uint64_t end) {
    struct asc_word *word = address + 8 > start && address < end ? find(checker, address) : NULL;
    if (!word)
        return;
    unsigned first = start > address ? (unsigned)(start - address) : 0;
    unsigned last = end - address < 8 ? (unsigned)(end - address) : 8;
    word->known &= ~asc_byte_mask(first, last - first);
    if (word->known || word->stores_under_way)
        return;
    uint32_t *link = bucket_of(checker, address), own = (uint32_t)(word - checker.log->words) + 1;
    struct asc_word *before;
    for (uint32_t left = checker.capacity;
         left && (before = word_at(checker, *link)) && before != word; left--)
        link = &before->next;
    *link = word->next;
    *word = (struct asc_word){.next = checker.log->first_free};
    checker.log->first_free = own;
}

static void forget(struct checker checker, uint64_t start, uint64_t size) {
    uint32_t count = ASC_READ(checker.log->word_count);
    count = count < checker.capacity ? count : checker.capacity;
    if (size / 8 < count)
        for (uint64_t i = 0; size && i < size / 8 + 2; i++)
            forget_word(checker, (start & ~7ull) + 8 * i, start, start + size);
    else
        for (uint32_t i = 0; size && i < count; i++)
            forget_word(checker, checker.log->words[i].address, start, start + size);
}

static uint64_t mask_of(const struct asc_access_event *event) {
    return asc_byte_mask(event->address % 8, event->size);
}

static void begin_store(struct asc_word *word, const struct asc_access_event *event) {
    /*
     * If a store has begun twice at one stack depth, a signal handler has jumped out of the first.
     */
    uint64_t storer = event->value ^ (uint64_t)event->access << 48;
    word->stores_under_way += word->storer != storer;
    word->storer = storer;
}

static void end_store(struct asc_word *word, const struct asc_access_event *event, uint64_t mask) {
    word->stores_under_way -= word->stores_under_way > 0;
    word->storer = 0;
    if (event->stamp < word->stamp) {
        /*
         * The store's thread was held up, and a later store may or may not have covered these
         * bytes.
         */
        word->known &= ~mask;
    } else {
        set_bits(word, event->value, mask);
        word->stamp = event->stamp;
    }
}

static uint32_t count_lanes(const struct asc_access_log *log) {
    uint32_t count = ASC_READ(log->progress.lane_count);
    return count < ASC_LANES ? count : ASC_LANES;
}

static uint64_t next_stamp(const struct asc_access_log *log, uint32_t lane) {
    uint64_t position = log->progress.lanes[lane].checked;
    return position == log->progress.lanes[lane].limit
               ? UINT64_MAX
               : log->events[lane][position % ASC_LANE_EVENTS].stamp;
}

static void take_in_new_events(struct asc_access_log *log) {
    for (uint32_t i = 0; i < count_lanes(log); i++) {
        struct asc_lane *lane = &log->progress.lanes[i];
        uint64_t passed = asc_lane_passed(lane), limit = lane->limit = ASC_READ(lane->written);
        /* A fork in a signal handler leaves the child to finish an event of its parent's. */
        ASC_PUBLISH(lane->checked,
                    limit - passed > ASC_LANE_EVENTS ? limit - ASC_LANE_EVENTS : passed);
    }
}

/* A store may have begun after we looked at its lane, and before we looked at the load's. */
static bool has_missed_events_before(struct asc_access_log *log, uint32_t own, uint64_t stamp) {
    bool has_missed = false;
    for (uint32_t i = 0; i < count_lanes(log); i++) {
        struct asc_lane *lane = &log->progress.lanes[i];
        lane->limit = i == own ? lane->limit : ASC_READ(lane->written);
        has_missed |= i != own && next_stamp(log, i) < stamp;
    }
    return has_missed;
}

/* Returns false if events in other lanes must be applied first. */
static bool judge_load(struct asc_access_log *log, uint32_t lane, struct asc_word *word,
                       const struct asc_access_event *event, uint64_t mask) {
    bool differs = (word->value ^ event->value) & mask & word->known;
    if ((!differs && !(mask & ~word->known)) || word->stores_under_way ||
        word->stamp > event->stamp)
        return true;
    if (differs && has_missed_events_before(log, lane, event->stamp))
        return false;
    unsigned shift = 8 * (event->address % 8);
    if (differs)
        raise_alarm(log, (struct asc_alarm){.cause = ASC_CORRUPTED,
                                            .access = event->access,
                                            .address = event->address,
                                            .stored = (word->value & mask) >> shift,
                                            .loaded = (event->value & mask) >> shift});
    /* For bytes that were never seen to be stored, the first load sets the expected value. */
    set_bits(word, event->value, mask);
    return true;
}

static bool apply(struct checker checker, uint32_t lane, const struct asc_access_event *event) {
    uint64_t mask = mask_of(event);
    bool names_word = event->op != ASC_MEMORY_OP_FORGET && event->op != ASC_MEMORY_OP_NOTHING;
    struct asc_word *word = names_word ? find_or_add(checker, asc_word_of(event)) : NULL;
    if (event->op == ASC_MEMORY_OP_LOAD)
        return !word || judge_load(checker.log, lane, word, event, mask);
    if (event->op == ASC_MEMORY_OP_FORGET)
        forget(checker, event->address, event->value);
    else if (word && event->op == ASC_MEMORY_OP_BEGIN_STORE)
        begin_store(word, event);
    else if (word)
        end_store(word, event, mask);
    if (event->stamp > checker.log->applied)
        ASC_PUBLISH(checker.log->applied, event->stamp);
    return true;
}

static void check_lane(struct checker checker, uint32_t index, uint64_t last_stamp) {
    struct asc_lane *lane = &checker.log->progress.lanes[index];
    uint64_t position = lane->checked, limit = lane->limit;
    for (; position != limit; position++) {
        struct asc_access_event *event = &checker.log->events[index][position % ASC_LANE_EVENTS];
        __builtin_prefetch(event + EVENTS_AHEAD);
        if (event->stamp > last_stamp || !apply(checker, index, event))
            break;
        /*
         * This write takes the cache line from the program's core, which can prefetch a line that
         * it has lost, but not a shared one.
         */
        event->access = 0;
    }
    ASC_PUBLISH(lane->checked, position);
}

void asc_access_log_check(struct asc_access_log *log, uint32_t capacity) {
    /*
     * The clock is read first, so that each event which ended before one up to the horizon began is
     * already in its lane.
     */
    uint64_t horizon = ASC_READ(log->progress.clock) | 1;
    take_in_new_events(log);
    /* Each round takes an event, so only a log that is being tampered with needs more rounds. */
    for (uint32_t left = 2 * ASC_LANES * ASC_LANE_EVENTS; left; left--) {
        uint32_t earliest = 0;
        uint64_t least = UINT64_MAX, next_least = horizon;
        for (uint32_t i = 0; i < count_lanes(log); i++) {
            uint64_t stamp = next_stamp(log, i), other = stamp < least ? least : stamp;
            if (stamp < least) {
                least = stamp;
                earliest = i;
            }
            next_least = other < next_least ? other : next_least;
        }
        if (least > horizon)
            return;
        check_lane((struct checker){.log = log, .capacity = capacity}, earliest, next_least);
    }
}

static bool is_matching_load(struct checker checker, const struct asc_access_event *event,
                             uint64_t clock) {
    const struct asc_word *word =
        event->stamp == (clock | 1) ? find(checker, asc_word_of(event)) : NULL;
    uint64_t mask = mask_of(event);
    return word && !(mask & (~ASC_READ(word->known) | (word->value ^ event->value)));
}

bool asc_access_log_skim(struct asc_access_log *log, uint32_t capacity) {
    uint64_t clock = ASC_READ(log->progress.clock);
    for (uint32_t i = 0; i < count_lanes(log); i++) {
        struct asc_lane *lane = &log->progress.lanes[i];
        uint64_t skimmed = ASC_READ(lane->skimmed);
        uint64_t position = asc_lane_passed(lane), end = ASC_READ(lane->written);
        if (position == end)
            continue;
        if (end - position > SHORT_TAIL || ASC_READ(log->applied) != clock)
            return false;
        for (; position != end; position++)
            if (!is_matching_load((struct checker){.log = log, .capacity = capacity},
                                  &log->events[i][position % ASC_LANE_EVENTS], clock))
                return false;
        /*
         * The words change only with the clock, so an unchanged clock means that they were stable.
         */
        if (ASC_READ(log->progress.clock) != clock || !ASC_SWAP(lane->skimmed, skimmed, end))
            return false;
    }
    return ASC_READ(log->progress.alarm.cause) == ASC_QUIET;
}
