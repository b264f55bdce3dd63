/* Starts a program under this process's tracer, with every call sent up. */
#pragma once

#include "tracer/site_check.h"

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
};

struct inheritance own_inheritance(void);
/* Returns the hooks that enforce the policy of any hardened program in the tree. */
const struct tracer_hooks *launch(const struct launch *launch, int *pid);

/* Answers a hardened program that asks whether it may spawn a worker. */
bool forbids_worker(const struct task *task, const struct asc_call *call);
