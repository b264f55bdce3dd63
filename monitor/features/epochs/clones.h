/*
 * Schedules the clones of the epochs in flight, feeds them their scripts, and turns their progress
 * into verdicts.
 */
#pragma once

#include "epoch_state.h"
#include "forking.h"
#include "shared/workers/job.h"

/*
 * A part of a script, with a pending check of its own. Most parts end at an output call, which
 * waits for that check.
 */
struct script_part {
    uint64_t end; /* This is an offset in the epoch's script. */
    uint64_t pending_check;
    struct list_node node;
};

struct epoch {
    struct epoch_state *epoch_state;
    struct clone clone;
    uint64_t script_size;
    uint64_t given;    /* The clone has been told of this many bytes of the script. */
    struct list parts; /* These have no verdict yet. The oldest comes first. */
    uint64_t length;   /* The program's own code has run for this many nanoseconds. */

    bool is_over; /* The program has left this epoch, so the script is complete. */
    /*
     * The goal is the next epoch. Its clone starts as a copy of the program at this epoch's end,
     * which is the state that this epoch's clone must reach.
     */
    struct epoch *goal;
    bool has_digests; /* The clone has been given the digests of the goal's pages. */
    /*
     * Where digests differ, the clone reads the goal's memory as it was at the goal's start. Either
     * a snapshot keeps that memory, or else `holds_goal` keeps the goal from running.
     */
    struct clone snapshot;
    bool holds_goal;
    uint64_t busy_since; /* This is zero while the clone waits for the tracer. */

    /* Unless this is PENDING, the next part gets it as its verdict. */
    struct verdict failure;
    struct list_node node;
};

/* Starts the clone. If it is not ready, the epoch fails with `failure` as the reason. */
struct epoch *epoch_new(struct epoch_state *epoch_state, struct clone clone,
                        const struct failure *failure);
/* Copies more steps into the clone. The pending check passes once the clone has replayed them. */
void epoch_add(struct epoch *epoch, const struct script *script, uint64_t pending_check);
/* Marks the script as complete. `goal` is NULL if there is no end state to compare. */
void epoch_end(struct epoch *epoch, struct epoch *goal, bool holds_goal);
/*
 * Forks a snapshot of a clone that has yet to start, if the previous epoch needs one. Returns
 * whether the clone had to make a call for that, and so must repeat its request.
 */
bool epoch_leave_snapshot(const struct epoch *epoch);

/*
 * The clone has replayed `done` bytes of its script. Returns whether it may now go on with the
 * rest.
 */
bool epoch_goes_on(struct epoch *epoch, uint64_t done);
/* The oldest epoch of a process has the turn, so its clone may update the taint map directly. */
bool epoch_has_turn(const struct epoch *epoch);
void epoch_tell_turn(const struct epoch *epoch);
/* Returns the epoch that still needs this one as its goal, or NULL. */
struct epoch *epoch_before(const struct epoch *epoch);
/*
 * Gives the epoch a verdict other than PASSED, and ends its clone. In audit mode, a FLAGGED verdict
 * is only reported.
 */
__attribute__((format(printf, 4, 5))) void epoch_fail(struct epoch *epoch, enum answer answer,
                                                      uint32_t check, const char *format, ...);

void clone_has_gone(struct task *task);
/* Counts the epochs that the process has left, and that have yet to be checked. */
size_t clones_in_flight(const struct epoch_state *epoch_state);
void clones_end_all(const struct epoch_state *epoch_state);
/* Fails the epochs whose clones have taken too long. */
void clones_check_timeouts(void);
/*
 * Retires the epochs whose clones have ended. Returns whether anything has happened since the last
 * call that may let a waiting task go on.
 */
bool clones_advance(void);
void clones_note_event(void);
