/*
 * Runs a program on a recording. Its calls are answered from the records, so they have no effect.
 * What counts as the same call is for a referee to say.
 */
#pragma once

#include "channel.h"
#include "launch.h"

/* A thread is at a call, and so was its counterpart in the recorded run. */
struct meeting {
    uint64_t process;
    uint32_t thread;
    const struct record *recorded, *own; /* `own` is NULL if it has none to show */
};

struct ruling {
    enum {
        SAME,      /* its call gets the recorded one's result */
        PASS_OVER, /* the recorded call is left out, and it waits for the next */
        ANSWER,    /* it gets `answer`, and the recorded call waits for its next */
    } kind;
    const struct record *counterpart; /* the call that it is taken for, if there is one */
    const struct record *answer;
    const struct field *name; /* a string to write over that argument of its own, or NULL */
};

struct referee {
    /* Doesn't return if they deviate. */
    struct ruling (*rule)(const struct meeting *meeting);
    /* Here `own` is the RETURN of a call that was passed over. */
    void (*note_result)(const struct meeting *meeting);
    void (*note_end)(uint64_t process);
    /* For the deviations that the follower finds by itself. Doesn't return. */
    void (*deviate)(const struct meeting *meeting, const char *reason);
    /* Doesn't return. */
    void (*finish)(int status);
};

struct following {
    const struct source *source;
    const struct referee *referee;
    uint64_t timeout; /* beyond ten times as long as the recorded run took, in nanoseconds */
    bool shows_output;
};

/* This must come first in the launch's list of features. */
extern const struct feature follower_feature;

/* The words after the first are the launch's, if it has any. All else is as it was recorded. */
void follow(const struct launch *program, const struct following *following);
