/*
 * Makes a clone: a fork of the program that holds none of its descriptors, and runs the translator.
 */
#pragma once

#include "settings.h"
#include "tracer/injection.h"

struct clone {
    int tid;     /* This is zero if there is no clone. */
    int own_pid; /* This is its pid in the program's namespace. */
    bool is_ready;
    bool is_too_late; /* The program was killed before it could fork. */
    bool is_snapshot;
};

/* Returns a stopped clone. If it is not ready, `failure` says why. */
struct clone fork_clone(struct injection *program, const struct epoch_settings *settings,
                        bool reports_digests, struct failure *failure);
/*
 * Forks a clone. The fork never runs, and so keeps the clone's present memory. Like the clone, it
 * is the program's child.
 */
struct clone fork_snapshot(int tid, const struct epoch_settings *settings);
