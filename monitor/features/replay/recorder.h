/*
 * Runs a program, and records all that comes into it from outside. Its threads take turns, and
 * signals reach it only as a call returns, so that the records' order leaves nothing to chance.
 */
#pragma once

#include "channel.h"
#include "launch.h"

struct recording {
    const struct sink *sink;
    bool is_in_lockstep; /* a call with an effect waits until the follower has made it too */
    uint64_t patience;   /* with a thread that makes no call, in nanoseconds */
    _Atomic int *pid;    /* gets the program's */
};

/* This must come first in the launch's list of features. */
extern const struct feature recorder_feature;

/* Returns the program's wait status, after the last process of its tree. */
int record_program(const struct launch *program, const struct recording *recording);
