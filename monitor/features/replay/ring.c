/* A ring of bytes with one writer and one reader, which wake each other with SIGIO. */
#include "ring.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#define RING_SIZE (4 << 20)
#define CACHE_LINE 128
#define FULL_WAIT_NANOSECONDS 500000

struct end {
    _Alignas(CACHE_LINE) _Atomic uint64_t position;
    _Atomic uint64_t taken; /* The reader counts the records that it has taken. */
    /* This is the pid of this end while it waits for SIGIO, or zero. */
    _Alignas(CACHE_LINE) _Atomic pid_t sleeper;
};

static struct ring {
    struct end writer, reader;
    _Atomic bool is_closed;
    _Alignas(CACHE_LINE) char bytes[RING_SIZE];
} * ring;

static pid_t own_pid;

bool ring_create(void) {
    ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return ring != MAP_FAILED;
}

static void wake(struct end *end) {
    pid_t sleeper = end->sleeper ? atomic_exchange(&end->sleeper, 0) : 0;
    if (sleeper)
        kill(sleeper, SIGIO);
}

void ring_close(void) {
    ring->is_closed = true;
    wake(&ring->writer);
}

static size_t smallest(size_t a, size_t b, size_t c) {
    return a < b ? (a < c ? a : c) : (b < c ? b : c);
}

static void put(const struct record *record) {
    const char *bytes = (const char *)record;
    for (size_t left = sizeof *record + record->size; left && !ring->is_closed;) {
        uint64_t position = ring->writer.position;
        size_t at = position % RING_SIZE;
        size_t piece =
            smallest(left, RING_SIZE - at, RING_SIZE - (position - ring->reader.position));
        memcpy(ring->bytes + at, bytes, piece);
        ring->writer.position = position + piece;
        bytes += piece;
        left -= piece;
        if (!piece)
            nanosleep(&(struct timespec){.tv_nsec = FULL_WAIT_NANOSECONDS}, NULL);
        wake(&ring->reader);
    }
}

static bool has_taken(uint64_t count) {
    if (ring->reader.taken < count)
        ring->writer.sleeper = own_pid;
    return ring->reader.taken >= count || ring->is_closed;
}

static bool is_open(void) {
    return !ring->is_closed;
}

const struct sink *ring_sink(void) {
    static const struct sink sink = {.put = put, .has_taken = has_taken, .is_open = is_open};
    own_pid = getpid();
    return &sink;
}

/* A record may be larger than the ring, so it is put together here. */
static struct draft head;
static size_t filled;

static bool fill_up_to(size_t size) {
    for (size_t piece = 1; filled < size && piece; filled += piece) {
        uint64_t position = ring->reader.position;
        size_t at = position % RING_SIZE;
        piece = smallest(size - filled, RING_SIZE - at, ring->writer.position - position);
        memcpy((char *)head.record + filled, ring->bytes + at, piece);
        ring->reader.position = position + piece;
    }
    return filled >= size;
}

static bool fill(void) {
    return fill_up_to(sizeof *head.record) &&
           fill_up_to(sizeof *head.record + draft_reserve(&head, head.record->size)->size);
}

static const struct record *peek(bool is_awaited) {
    /* The second try finds a record that arrived just before the writer could see the sleeper. */
    if (!fill() && is_awaited)
        ring->reader.sleeper = own_pid;
    return fill() ? head.record : NULL;
}

static void take(void) {
    draft_begin(&head, START, 0);
    filled = 0;
    ring->reader.taken++;
    wake(&ring->writer);
}

const struct source *ring_source(void) {
    static const struct source source = {.peek = peek, .take = take};
    own_pid = getpid();
    draft_begin(&head, START, 0);
    return &source;
}
