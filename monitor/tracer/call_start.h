/*
 * When did an interrupted call begin? A wait that is continued must still end on time.
 *
 * The tracer knows the answer for a call that the filter has sent to it. The other calls leave no
 * time in the kernel that outlasts the wake-up, and stopping them all would slow every event loop.
 * So the tracer samples the threads through /proc, which doesn't disturb them, and notes when it
 * first finds each one in its present sleep.
 */
#pragma once

#include "core/check.h"

struct call_start {
    struct asc_call call;
    uint64_t time; /* The call began no later than this. */
    /* A sample identifies its sleep by the thread's count of voluntary context switches. */
    uint64_t switches;
};

/* These are the latest starts that the tracer knows of, for one thread. */
struct call_starts {
    struct call_start seen, sampled;
};

/* Reads the call in which a thread sleeps. Fails if it runs, or sleeps outside a call. */
bool read_blocking_call(int tid, struct asc_call *call);

/* Notes a call that is about to run, after a stop for the tracer. */
void call_starts_note(struct call_starts *starts, const struct asc_call *call);
/* Samples a thread that is not stopped. Returns whether it has begun a new wait. */
bool call_starts_sample(struct call_starts *starts, int tid);
/* Returns when the call began that the thread has just left for a stop, or else the present. */
uint64_t call_starts_find(const struct call_starts *starts, int tid, const struct asc_call *call);

/*
 * Returns the pause before the next round of samples. `quiet` is the time since a round has found a
 * new wait, and `cost` is how long the last round took. All are in nanoseconds.
 */
uint64_t sampling_pause(uint64_t quiet, uint64_t cost);
