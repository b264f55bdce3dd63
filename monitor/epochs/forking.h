/* Makes a clone: a fork of the program that holds none of its descriptors, and runs the translator.
 */
#pragma once

#include "injection.h"
#include "replay.h"

struct clone {
    int tid;     /* zero if there is none */
    int own_pid; /* as the program numbers it */
    bool is_ready;
    bool is_too_late; /* the program has been killed */
};

/* The clone is stopped. If it is not ready, `failure` says why. */
struct clone fork_clone(struct injection *program, const struct replay *replay, bool surveys,
                        struct failure *failure);
