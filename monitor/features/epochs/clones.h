/* The epochs in flight: which clones run, and what has become of their scripts. */
#pragma once

#include "epoch_state.h"
#include "forking.h"
#include "shared/workers/job.h"

/* A part of a script, with a pending check of its own. Most end at output, which waits for it. */
struct stretch {
    uint64_t end, pending_check;
    struct stretch *next;
};

struct epoch {
    struct epoch_state *epoch_state;
    struct clone clone;
    uint64_t script_size;
    uint64_t given;            /* the clone knows of this much */
    struct stretch *stretches; /* without a verdict, oldest first */
    uint64_t length;           /* the program's own time in it, in nanoseconds */

    bool is_over;       /* its script is whole */
    struct epoch *goal; /* whose clone is the program at its end, while that is needed */
    bool has_digests;   /* of the goal */
    /* Where digests differ, its clone reads the goal's memory, as it was at the goal's start. */
    struct clone snapshot; /* of that memory, so that the goal can go on */
    bool holds_goal;       /* instead, the goal waits */
    uint64_t busy_since;   /* zero while its clone waits */

    struct verdict failure; /* for its next stretch, unless PENDING */
    struct epoch *next;
};

/* Oldest first. */
extern struct epoch *epochs;
#define FOR_EACH_EPOCH(each) for (struct epoch *each = epochs; each; each = each->next)

/* Starts the clone. With none that is ready, the epoch has failed for that reason. */
struct epoch *epoch_new(struct epoch_state *epoch_state, struct clone clone,
                        const struct failure *failure);
void epoch_add(struct epoch *epoch, const struct script *script, uint64_t pending_check);
void epoch_end(struct epoch *epoch, struct epoch *goal, bool holds_goal);
/* Before its clone starts. Returns whether that had to make a call for it. */
bool epoch_leave_snapshot(const struct epoch *epoch);

/* The script has passed this far. Returns whether the clone may now go on with the rest. */
bool epoch_goes_on(struct epoch *epoch, uint64_t done);
bool epoch_has_turn(const struct epoch *epoch);
void epoch_tell_turn(const struct epoch *epoch);
/* The one that ends where this one starts, while it needs that, or NULL. */
struct epoch *epoch_before(const struct epoch *epoch);
/* Also ends the clone, except for an alarm in audit mode. */
__attribute__((format(printf, 4, 5))) void epoch_fail(struct epoch *epoch, enum answer answer,
                                                      uint32_t check, const char *format, ...);

void clone_has_gone(struct task *task);
size_t clones_in_flight(const struct epoch_state *epoch_state);
void clones_dismiss(const struct epoch_state *epoch_state);
/* Ends those that have taken too long. */
void clones_mind_the_time(void);
/* Returns whether anything has happened that a waiting task may go on for. */
bool clones_advance(void);
void clones_note_news(void);
