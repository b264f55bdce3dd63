/*
 * Decides the deep rules, which are about paths, addresses, callers and states. The tracer or the
 * LSM finds out what a call is about to do. Nothing here allocates or recurses, and the table's
 * limits bound each loop.
 */
#pragma once

#include "check.h"
#include "table.h"

#define ASC_UNKNOWN_CALLER 0
#define ASC_ANY_CALLER UINT64_MAX

/* What a call does to one object. */
struct asc_access_request {
    uint32_t family, access;
    const char *name; /* This has no symlinks. It is NULL for a network address. */
    /*
     * This is the path as the program gave it, or NULL if it must not be matched against constants.
     */
    const char *spelling;
    uint8_t host[16];
    uint16_t port;
    /* If the kernel may have read another path, `name` must match the constant too. */
    bool spelling_may_differ;
    uint64_t caller; /* This is a return address in the program, before relocation. */
};

/*
 * Returns the part of the requested access that no allowance gives. Zero means that the call is
 * allowed.
 */
uint32_t asc_missing_access(const struct asc_table *table,
                            const struct asc_access_request *request);
/* Does the same for a file that is renamed or linked to `to`, where it may become readable. */
uint32_t asc_missing_to_move(const struct asc_table *table,
                             const struct asc_access_request *request,
                             const struct asc_access_request *to);
/* Could the program put another link at this name? `link` is written to, and restored. */
bool asc_may_replace(const struct asc_table *table, char *link);

typedef uint64_t asc_move_set;

/* Returns the moves that this call matches, whatever the state. `count` is at most two. */
asc_move_set asc_moves_of(const struct asc_table *table, uint32_t number, uint64_t caller,
                          const struct asc_access_request *requests, size_t count);
/*
 * With this as the number, asc_moves_of returns the moves that closing the opened file will match.
 */
#define ASC_CLOSING (ASC_ANY_NUMBER - 1)

/* The state of one process's machines. It starts as all zeros. */
struct asc_state {
    uint8_t current[ASC_MAX_MACHINES];
    uint32_t taken[ASC_MAX_MOVES]; /* Only moves with a limit are counted. */
    /* This shows whether a machine has moved. No rule reads it. */
    uint32_t turns[ASC_MAX_MACHINES];
};

#define ASC_NO_MOVE UINT32_MAX

/*
 * Takes each machine's first possible move. If a machine matches a move but can take none, this
 * returns that move, and otherwise ASC_NO_MOVE.
 */
uint32_t asc_step(const struct asc_table *table, struct asc_state *state, asc_move_set matched);
