/*
 * The deep rules: paths, addresses and callers. The host finds out what a call is about to do, and
 * this decides. Nothing here allocates or recurses, and the table's limits bound each loop.
 */
#pragma once

#include "check.h"
#include "table.h"

#define ASC_UNKNOWN_CALLER 0
#define ASC_ANY_CALLER UINT64_MAX

/* What a call does to one object. */
struct asc_access_request {
    uint32_t family, access;
    const char *name;     /* without symlinks, or NULL for a network address */
    const char *spelling; /* as the program gave it, or NULL if no constant may vouch for it */
    uint8_t host[16];
    uint16_t port;
    bool spelling_may_differ; /* the kernel may have read another spelling, so the name must bear it
                                 out */
    uint64_t caller;          /* a return address in the program, before relocation */
};

/* The part of the deed's access that no allowance gives. Zero lets it be done. */
uint32_t asc_missing_access(const struct asc_table *table, const struct asc_access_request *deed);
/* The same, for a file that also gets the name of `to`, through which it may become readable. */
uint32_t asc_missing_to_move(const struct asc_table *table, const struct asc_access_request *deed,
                             const struct asc_access_request *to);
/* Could the program put another link at this name? `link` is written to, and restored. */
bool asc_may_replace(const struct asc_table *table, char *link);

typedef uint64_t asc_move_set;

/* The moves that this call matches, whatever the state. It has at most two deeds. */
asc_move_set asc_moves_of(const struct asc_table *table, uint32_t number, uint64_t caller,
                          const struct asc_access_request *deeds, size_t count);
/* As that number: the moves that closing an opened object will match. */
#define ASC_CLOSING (ASC_ANY_NUMBER - 1)

/* One for each process. All zero at the start. */
struct asc_state {
    uint8_t current[ASC_MAX_MACHINES];
    uint32_t taken[ASC_MAX_MOVES];    /* counted only for moves with a limit */
    uint32_t turns[ASC_MAX_MACHINES]; /* tells whether a machine has moved; no rule reads it */
};

#define ASC_NO_MOVE UINT32_MAX

/* Takes each machine's first possible move. Returns one that it matched in vain, if it has none. */
uint32_t asc_step(const struct asc_table *table, struct asc_state *state, asc_move_set matched);
