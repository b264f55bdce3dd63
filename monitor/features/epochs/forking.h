/* Makes a clone: a fork of the program that holds none of its descriptors, and runs the translator.
 */
#pragma once

#include "settings.h"
#include "tracer/injection.h"

struct clone {
    int tid;     /* zero if there is none */
    int own_pid; /* as the program numbers it */
    bool is_ready;
    bool is_too_late; /* the program has been killed */
    bool is_snapshot;
};

/* The clone is stopped. If it is not ready, `failure` says why. */
struct clone fork_clone(struct injection *program, const struct replay *replay,
                        bool reports_digests, struct failure *failure);
/* A fork of a clone, which never runs and so keeps the clone's present memory. It is its sibling.
 */
struct clone fork_snapshot(int tid, const struct replay *replay);
