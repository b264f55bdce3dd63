/*
 * The state of a process whose epochs are replayed, and the transitions from one epoch to the next.
 */
#pragma once

#include "fault_handling.h"
#include "script.h"
#include "settings.h"
#include "shared/capture/captured_call.h"
#include "shared/capture/held_signals.h"
#include "statistics.h"
#include "tracer/tasks.h"

struct epoch_state {
    /*
     * This is the latest call. It must be the first member, since its callback casts it to this
     * structure.
     */
    struct captured_call captured;
    /* This is NULL once the process has ended, or has executed another program. */
    struct task *task;
    struct image *image;
    struct epoch_settings *settings;
    int map; /* This is the descriptor of the taint map, or -1. */

    struct epoch *epoch; /* This is NULL during a call that no clone can replay. */
    uint64_t user_time;  /* This was the process's user time when that epoch began. */
    struct script script;
    /* This numbers the pending check for that script, unless it is zero. */
    uint64_t pending_check;
    bool is_script_full;

    /*
     * This holds from a call or a signal until the program's own code runs again. A clone takes its
     * registers from the script's last step for that time, so it needn't follow restarts.
     */
    bool is_in_kernel;
    /* The process is resumed only to repeat a call or to take a signal. */
    bool will_come_back;
    bool has_noted_call; /* The call at this stop has been captured. */
    bool is_replayed;    /* A clone can replay that call. */
    /* This says why no replay can go on after that call, or is NULL. */
    const char *obstacle;
    uint64_t since; /* This is when `is_in_kernel` last changed. */

    struct held_signals held;
    bool is_overdue;          /* The held signals have waited too long for a call. */
    bool may_be_signalled;    /* A pending signal may arrive before any code runs. */
    struct registers resumed; /* The process was last resumed with these registers. */

    bool traps_rdtsc;
    struct fault_handling fault_handling;
    size_t clone_count; /* This many clones have yet to end. */
    size_t child_count; /* This counts their snapshots too. */
    /* The process has yet to reap these clones. The pids are those of its own namespace. */
    ARRAY(int) zombies;

    struct statistics statistics;
    struct list_node node;
};

extern struct list epoch_states;

/* What this feature knows about a task, which may be a replayed program or one of its clones. */
struct epoch_task {
    struct epoch_state *epoch_state; /* This is NULL unless the task's epochs are replayed. */
    struct epoch *epoch;             /* A clone replays this until it is killed. */
    bool is_clone;
    bool has_native_rdtsc; /* Its rdtsc doesn't trap, although its parent's does. */
};

struct epoch_task *epoch_task_of(struct task *task);

/*
 * Starts to replay a process. With a `parent`, whose checks must all have passed, it gets a copy of
 * that one's taint. Returns false if the process has been refused instead.
 */
bool epoch_state_start(struct task *task, const struct epoch_state *parent);
/* Stops following the process. Its state stays until its last epoch has been checked. */
void epoch_state_end(struct epoch_state *epoch_state);
void epoch_states_free_finished(void);

void epoch_state_enter_kernel(struct epoch_state *epoch_state);
/* These two require a current epoch. */
bool epoch_state_has_room(struct epoch_state *epoch_state, size_t size);
bool epoch_state_has_run_enough(struct epoch_state *epoch_state);
/* The process must be stopped, and not at a call that has yet to run. */
void epoch_state_begin_epoch(struct epoch_state *epoch_state);
/*
 * Forks a clone as the goal of the current epoch. With `goes_on`, that clone also replays the next.
 * `between_calls` has the registers if the epoch ends at a signal, and is NULL otherwise.
 */
void epoch_state_end_epoch(struct epoch_state *epoch_state, const struct registers *between_calls,
                           bool goes_on);
/*
 * Before an exit or exec, has the process reap its clones and stop trapping rdtsc. Returns whether
 * it had to make any call for that.
 */
bool epoch_state_clean_up(struct epoch_state *epoch_state);

void epoch_state_open_pending_check(struct epoch_state *epoch_state);
/* Hands the steps so far to the clone, whose verdict then concludes the pending check. */
void epoch_state_submit(struct epoch_state *epoch_state);
/*
 * Reports that the process can't be replayed, and ends its epoch state. The process is killed,
 * except in audit mode.
 */
void epoch_state_refuse(struct epoch_state *epoch_state, const char *finding);
