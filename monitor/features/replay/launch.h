/*
 * Starts a program under this process's tracer, with a filter that stops it at every system call.
 */
#pragma once

#include "tracer/tracer.h"

/* The signal state that survives an exec. Bit N - 1 of each mask stands for signal N. */
struct inherited_signals {
    uint64_t ignored, blocked;
};

struct launch {
    const char *program;
    char *const *argv, *const *environment;
    struct inherited_signals signals;
    /*
     * This is set only for a replayed program. It starts in this directory, in a new session, and
     * with /dev/null as its standard input and output.
     */
    const char *directory;
    const char *store; /* Hardened programs of this store may bring checks. */
    const struct feature *const *features;
};

struct inherited_signals own_inherited_signals(void);
/* Call this before tracer_run. The replay side launches later, when its first record has come. */
void launch_prepare(const struct launch *launch);
/* Forks the program and attaches to it. It stays stopped at its exec until tracer_run. */
void launch(const struct launch *launch, int *pid);

/* If the call is a hardened program's request to spawn a worker, refuses it and returns true. */
bool forbids_worker(const struct task *task, const struct asc_call *call);
