/* Starts a program under this process's tracer, with every call sent up. */
#pragma once

#include "tracer/tracer.h"

/* What a process inherits of signals: a bit for each. */
struct inheritance {
    uint64_t ignored, blocked;
};

struct launch {
    const char *program;
    char *const *words, *const *environment;
    struct inheritance signals;
    const char *folder; /* for a follower, which also gets a session of its own, and no streams */
    const char *store;  /* whose hardened programs may bring checks */
    const struct feature *const *features;
};

struct inheritance own_inheritance(void);
/* Call this before tracer_run. A follower launches later, once its first record has come. */
void launch_prepare(const struct launch *launch);
/* The program then waits for tracer_run. */
void launch(const struct launch *launch, int *pid);

/* Answers a hardened program that asks whether it may spawn a worker. */
bool forbids_worker(const struct task *task, const struct asc_call *call);
