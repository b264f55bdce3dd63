/*
 * The record side: runs a program, and records all that reaches it from outside. Its threads take
 * turns, and its signal handlers run only as a call returns, so that the records' order decides the
 * whole run.
 */
#pragma once

#include "channel.h"
#include "launch.h"

struct record_options {
    const struct sink *sink;
    /* A call with an effect waits until the replayed program has made it too. */
    bool is_in_lockstep;
    /*
     * A thread that makes no call keeps its turn, or has its signals held, for at most this many
     * nanoseconds.
     */
    uint64_t stall_timeout;
    _Atomic int *pid; /* The program's pid is stored here. */
};

/* This must come first in the launch's list of features. */
extern const struct feature record_feature;

/* Returns the program's wait status, once the last process of its tree has ended. */
int record_program(const struct launch *program, const struct record_options *options);
