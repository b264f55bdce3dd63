/*
 * The replay side: runs a program against the records of another run. The records answer its system
 * calls, so those have no effect. A comparator decides which calls count as the same.
 */
#pragma once

#include "channel.h"
#include "launch.h"

/* A replayed thread's call, together with the recorded call that it is expected to match. */
struct rendezvous {
    uint64_t process;
    uint32_t thread;
    /* `own` is the replayed call. In a deviation, either of the two may be NULL. */
    const struct record *recorded, *own;
};

struct decision {
    enum {
        SAME,   /* The replayed call gets the recorded call's result. */
        SKIP,   /* The recorded call is left out, and the thread waits for the next one. */
        ANSWER, /* The replayed call gets `answer`, and the recorded one stays for the next. */
    } kind;
    /* This is the recorded call that was matched, or NULL. */
    const struct record *counterpart;
    const struct record *answer;
    /* If this is set, it overwrites the string in the same argument of the replayed call. */
    const struct field *name;
};

struct comparator {
    /* Decides what becomes of the two calls. It doesn't return if they deviate. */
    struct decision (*compare)(const struct rendezvous *rendezvous);
    /* Hears the result of a recorded call that was skipped. `own` is its RETURN record. */
    void (*note_result)(const struct rendezvous *rendezvous);
    void (*note_end)(uint64_t process);
    /* Reports a deviation that the replay side has found by itself, and doesn't return. */
    void (*deviate)(const struct rendezvous *rendezvous, const char *reason);
    /* Ends the run with the recorded program's wait status, and doesn't return. */
    void (*finish)(int status);
};

struct replay_options {
    const struct source *source;
    const struct comparator *comparator;
    /*
     * A thread may take ten times as long to reach a call as it did in the recorded run, plus this
     * many nanoseconds.
     */
    uint64_t timeout;
    bool shows_output; /* The recorded standard output and error are printed. */
};

/* This must come first in the launch's list of features. */
extern const struct feature replay_feature;

/*
 * If the launch has an argv, it replaces the recorded one except for argv[0]. The environment, the
 * working directory and the signals are always the recorded ones.
 */
void replay_program(const struct launch *program, const struct replay_options *options);
