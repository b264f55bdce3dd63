/* A pending call is a system call that the rules follow from its check to its return. */
#pragma once

#include "argument_buffer.h"
#include "base/list.h"
#include "pin.h"
#include "tracer/bindings.h"
#include "trampoline.h"

/* These are the moves that a call will make in one binding's state machines if it succeeds. */
struct progress {
    asc_move_set moves;
    /* The file that the call opens will make these at its close. */
    asc_move_set moves_of_closing;
};

struct pending_call {
    enum {
        IDLE,
        SETTING_UP, /* A call that sets up the argument buffer runs in its place. */
        PROBING,    /* A stat that tests the task's access to a path runs in its place. */
        RUNNING,
        UNWATCHED, /* It runs, or has returned through the trampoline. */
    } stage;
    struct task *task;
    struct asc_call call; /* This is the call as the program made it. */

    /* These fields last from one attempt at the call to the next. */
    bool is_repeating;
    unsigned probed; /* Bit N is set once operand N has been probed. */
    unsigned attempts;
    bool takes_routes, avoids_openat2;

    /* These fields describe the attempt that is running. */
    struct slot slot;
    struct pin pin;
    struct trampoline trampoline;
    bool is_redirected, is_guess, has_other_route, may_be_outdated, uses_openat2;
    bool moves_names, needs_name_lock;
    char *socket_path;
    struct progress progress[MAX_BINDINGS];
    uint64_t file_serial; /* The call can close only tracked files with a lower serial. */
    struct list_node name_lock_node;

    /* A child of posix_spawn runs on its own stack, so this keeps the caller in its parent. */
    uint64_t spawn_caller;
};

/* Creates the task's pending call at its first use. */
struct pending_call *pending_call_of(struct task *task);
/* Returns NULL if the task has none yet. */
struct pending_call *pending_call_find(const struct task *task);
/* At the call's return, has the task make it again. */
void pending_call_repeat(struct pending_call *call);
/* Releases what the call held while it ran. */
void pending_call_end(struct pending_call *call);
/* Ends the call and frees its record. The task's end does the same. */
void pending_call_drop(struct task *task);
