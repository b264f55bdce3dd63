/* One process's way through its epochs. */
#pragma once

#include "fault_handling.h"
#include "script.h"
#include "settings.h"
#include "shared/capture/held_signals.h"
#include "shared/capture/transcript.h"
#include "statistics.h"
#include "tracer/tasks.h"

struct epoch_state {
    struct transcript transcript; /* of its latest call. First, so that its callback finds us. */
    struct task *task;            /* NULL once it has gone, or has executed another program */
    struct image *image;
    struct replay *replay;
    int map; /* the taint map's file, or -1 */

    struct epoch *epoch; /* NULL across a call that no clone can repeat */
    uint64_t user_time;  /* of the process, when that began */
    struct script script;
    uint64_t pending_check; /* the number of the one that is open for this script, or zero */
    bool is_script_full;

    /*
     * From a call or a signal until the program's own code runs again. A clone takes whatever
     * registers the script ends this with, so restarts in between don't concern it.
     */
    bool is_in_kernel;
    bool will_come_back;  /* it is resumed only to make a call again, or to get a signal */
    bool has_noted_call;  /* at this stop */
    bool is_replayed;     /* that call */
    const char *obstacle; /* why no replay can go on after that call, or NULL */
    uint64_t since;       /* it has been in the kernel, or out of it */

    struct held_signals held;
    bool is_overdue; /* they have waited for a call too long */
    bool may_be_signalled;
    struct registers resumed; /* where it then would be */

    bool traps_clock;
    struct fault_handling fault_handling;
    size_t clone_count; /* that have yet to end */
    size_t child_count; /* those and their snapshots */
    int *zombies;       /* that it has yet to reap, as it numbers them */
    size_t zombie_count;

    struct figures figures;
    struct epoch_state *next;
};

extern struct epoch_state *epoch_states;

/* What this feature knows about a task, which may be a replayed program or one of its clones. */
struct epoch_task {
    struct epoch_state *epoch_state; /* This is NULL unless the task's epochs are replayed. */
    struct epoch *epoch;             /* A clone replays this until it is killed. */
    bool is_clone;
    bool has_own_clock; /* Its rdtsc doesn't trap, although its parent's does. */
};

struct epoch_task *epoch_task_of(struct task *task);

/* With a `parent`, whose checks must all have passed, it starts with a copy of its taint. */
bool epoch_state_start(struct task *task, const struct epoch_state *parent);
/* Nothing more of it is checked. It is freed after its last epoch. */
void epoch_state_end(struct epoch_state *epoch_state);
void epoch_states_tidy(void);

void epoch_state_enter_kernel(struct epoch_state *epoch_state);
/* These two need an epoch. */
bool epoch_state_has_room(struct epoch_state *epoch_state, size_t size);
bool epoch_state_has_run_enough(struct epoch_state *epoch_state);
/* The process must be stopped, and not within a call that is still to run. */
void epoch_state_begin_epoch(struct epoch_state *epoch_state);
/* With `goes_on`, the clone that shows where it has ended also replays the next. */
void epoch_state_end_epoch(struct epoch_state *epoch_state, const struct registers *between_calls,
                           bool goes_on);
/* Before its program ends. Returns whether the process had to make any call for that. */
bool epoch_state_clean_up(struct epoch_state *epoch_state);

void epoch_state_open_pending_check(struct epoch_state *epoch_state);
/* Hands the script so far to the clone, whose verdict then ends the pending check. */
void epoch_state_submit(struct epoch_state *epoch_state);
/* Ends the epoch state too, and the process unless in audit mode. */
void epoch_state_refuse(struct epoch_state *epoch_state, const char *finding);
