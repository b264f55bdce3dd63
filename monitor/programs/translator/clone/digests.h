/*
 * Compares a clone's memory and vector registers with the goal, by their digests. The goal is the
 * state in which the next epoch began, and so the state in which this epoch must end.
 */
#pragma once

#include "core/base.h"

/* Writes the digests to DIGESTS_AREA, and returns their number. */
uint64_t digest_state(void);
/* Fails the epoch unless this clone's state is the goal's. */
void compare_with_goal(void);

/*
 * The sentinel is a word that differed from the goal's at the last comparison. A comparison is
 * costly, so the probe asks for no other until this word matches.
 */
extern struct sentinel {
    const uint64_t *word;
    uint64_t value, mask; /* the goal's value, and the bits that are compared */
} sentinel;

/* Takes a byte that has become undefined out of the sentinel's mask. */
void sentinel_ignore_byte(uint64_t address);

/* Returns whether this clone's state is the goal's. If a page differs, sets the sentinel in it. */
bool has_reached_goal(void);
