/* The tracer's end of a pool. After the start it never waits: SIGIO announces each verdict. */
#pragma once

#include "job.h"
#include "verify/sealed.h"

struct pool {
    int channel;
    pid_t process;
    uint64_t patience, deadline; /* for the next verdict, in case the pool itself hangs */
    size_t pending;
    struct verdict last_words; /* its answer is BROKEN once it has gone */
    struct pool *next;
};

/* Returns NULL, unless every check has started. `traces` may be -1. */
struct pool *pool_start(const struct sealed *sealed, int traces, struct failure *failure);
void pool_free(struct pool *pool);

static inline bool pool_is_broken(const struct pool *pool) {
    return pool->last_words.answer == BROKEN;
}

static inline bool pool_is_full(const struct pool *pool) {
    return pool->pending == QUEUE_LENGTH;
}

/* If the job can't be sent, the pool counts as broken. */
void pool_submit(struct pool *pool, const struct job *job, int file);
/* The next verdict from any pool. One that is BROKEN stands for all that its pool owes. */
bool pools_collect(struct verdict *verdict);
bool pools_owe_verdicts(void);
