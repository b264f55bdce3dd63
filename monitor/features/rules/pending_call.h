/* A call that the deep rules follow from its check to its return. */
#pragma once

#include "argument_buffer.h"
#include "pin.h"
#include "tracer/bindings.h"

/* What a call will do to one binding's state if it succeeds. */
struct progress {
    asc_move_set moves;
    asc_move_set moves_of_closing; /* of the file that it opens */
};

struct pending_call {
    enum { IDLE, SETTING_UP, PROBING, RUNNING } stage;
    struct asc_call call; /* as the program made it */

    /* What earlier attempts at this call have shown. */
    bool is_repeating;
    unsigned probed; /* a bit for each operand */
    unsigned attempts;
    bool takes_routes, avoids_openat2;

    /* While it runs. */
    struct slot slot;
    struct pin pin;
    bool is_redirected, has_other_route, may_be_outdated, uses_openat2;
    bool moves_names, needs_still_names;
    char *socket_path;
    struct progress progress[MAX_BINDINGS];
    uint64_t file_serial; /* it can close only files that are older */
    struct pending_call *next_on_names;

    uint64_t spawner; /* the caller in the parent, for a child that runs on a stack of its own */
};

/* Creates the task's pending call at its first use. */
struct pending_call *pending_call_of(struct task *task);
/* Returns NULL if the task has none yet. */
struct pending_call *pending_call_find(const struct task *task);
/* Releases what the call held while it ran. */
void pending_call_end(struct pending_call *call);
/* Also forgets the call. The task's end does the same. */
void pending_call_drop(struct task *task);
