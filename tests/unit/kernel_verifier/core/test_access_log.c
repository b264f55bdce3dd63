/*
 * Threads of a model take turns at single steps of the recorder's protocol, and the check runs at
 * any moment between. Then the check gets traces that an attacker has scribbled on.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/access_log.h"

#define THREADS 5
#define WORDS 3
#define CAPACITY WORDS
#define BASE 0x1000

static struct asc_access_log *access_log;
static uint64_t memory[WORDS];

static struct thread {
    enum { IDLE, READ, READ_CHECK, BEGUN, STORE, READ_BACK, READ_BACK_CHECK, PUBLISH } step;
    struct asc_access_event event;
} threads[THREADS];

static unsigned below(unsigned limit) {
    return (unsigned)random() % limit;
}

static uint64_t *word_of(const struct asc_access_event *event) {
    return &memory[(asc_word_of(event) - BASE) / 8];
}

static void publish(unsigned lane) {
    access_log->events[lane][access_log->progress.lanes[lane].written++ % ASC_LANE_EVENTS] =
        threads[lane].event;
}

static void begin(unsigned lane, uint64_t address, uint16_t size, bool stores) {
    struct thread *thread = &threads[lane];
    thread->event = (struct asc_access_event){address, lane + 1, .size = size};
    thread->event.op = stores ? ASC_MEMORY_OP_BEGIN_STORE : ASC_MEMORY_OP_LOAD;
    thread->event.stamp = stores ? access_log->progress.clock += 2 : access_log->progress.clock;
    thread->step = stores ? BEGUN : READ;
}

static void step(unsigned lane) {
    struct thread *thread = &threads[lane];
    struct asc_access_event *event = &thread->event;
    uint64_t *clock = &access_log->progress.clock;
    uint16_t size = (uint16_t)(1 << below(4));
    switch (thread->step) {
    case IDLE:
        return begin(lane, BASE + below(8 * WORDS / size) * size, size, below(3) == 0);
    case READ:
    case READ_BACK:
        event->value = *word_of(event);
        thread->step++;
        return;
    case READ_CHECK:
    case READ_BACK_CHECK:
        if (event->stamp != *clock)
            event->stamp = *clock, thread->step--;
        else
            event->stamp = thread->step == READ_CHECK ? *clock + 1 : (*clock += 2),
            thread->step = PUBLISH;
        return;
    case BEGUN:
        publish(lane);
        thread->step = STORE;
        return;
    case STORE:
        *word_of(event) ^= (uint64_t)random() * 0x9e3779b97f4a7c15 &
                           asc_byte_mask(event->address % 8, event->size);
        event->op = ASC_MEMORY_OP_END_STORE, event->stamp = *clock;
        thread->step = READ_BACK;
        return;
    case PUBLISH:
        publish(lane);
        thread->step = IDLE;
    }
}

static void finish(unsigned lane) {
    while (threads[lane].step != IDLE)
        step(lane);
}

static bool passes(void) {
    if (below(2) && asc_access_log_skim(access_log, CAPACITY))
        return true;
    asc_access_log_check(access_log, CAPACITY);
    return access_log->progress.alarm.cause == ASC_QUIET;
}

static void run_correctly(unsigned steps) {
    for (unsigned lane = 0; steps--;) {
        /* Some threads stand still for long. */
        lane = below(4) ? lane : below(THREADS);
        step(lane);
        assert(below(20) || passes());
    }
    for (unsigned lane = 0; lane < THREADS; lane++)
        finish(lane);
}

static void corrupt_and_expect_alarm(void) {
    unsigned word = below(WORDS), storer = below(THREADS), loader = below(THREADS);
    begin(storer, BASE + 8 * word, 8, true);
    finish(storer);
    assert(below(2) || passes());
    memory[word] ^= 1ull << below(64);
    begin(loader, BASE + 8 * word, 8, false);
    finish(loader);
    /* Later stores must not cover it up. */
    for (unsigned steps = below(100); steps--;)
        step(below(THREADS));
    assert(!passes());
    assert(access_log->progress.alarm.address / 8 == BASE / 8 + word);
    for (unsigned lane = 0; lane < THREADS; lane++)
        finish(lane);
    asc_access_log_check(access_log, CAPACITY);
    access_log->progress.alarm.cause = ASC_QUIET;
}

static void scribble(void *start, size_t size) {
    uint32_t *words = start;
    for (unsigned count = below(8); count--;)
        words[below((unsigned)(size / sizeof *words))] = below(2) ? below(8) : (uint32_t)random();
}

int main(void) {
    /* Of the exact size, so that the sanitizer sees any index beyond it. */
    size_t size = sizeof *access_log + CAPACITY * sizeof *access_log->words;
    assert(posix_memalign((void **)&access_log, ASC_PAGE_SIZE, size) == 0);
    memset(access_log, 0, size);
    access_log->progress.lane_count = THREADS;
    for (unsigned round = 0; round < 5000; round++) {
        run_correctly(below(600));
        corrupt_and_expect_alarm();
    }

    for (unsigned round = 0; round < 1000; round++) {
        scribble(access_log, offsetof(struct asc_access_log, progress.lanes[THREADS]));
        scribble(&access_log->applied, 16);
        scribble(access_log->words, CAPACITY * sizeof *access_log->words);
        scribble(&access_log->buckets[BASE / 8], WORDS * sizeof *access_log->buckets);
        for (unsigned i = 0; i < 50; i++)
            scribble(access_log->events[below(THREADS)], sizeof access_log->events[0]);
        asc_access_log_skim(access_log, CAPACITY);
        asc_access_log_check(access_log, CAPACITY);
    }
    free(access_log);
    puts("agreed");
}
