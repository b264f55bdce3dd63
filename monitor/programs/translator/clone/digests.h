/* Digests of memory and vector registers. An epoch must end in the state that the next began in. */
#pragma once

#include "core/base.h"

/* Into DIGESTS_AREA. Returns the number of samples. */
uint64_t digest_state(void);
/* Gives up unless this clone's state is the goal's. */
void compare_with_goal(void);

/* A word that differed from the goal's at the last try. Until it matches, no other try is made. */
extern struct sentinel {
    const uint64_t *word;
    uint64_t value, mask; /* of the bytes that count */
} sentinel;

/* For a byte that may differ from now on. */
void sentinel_disregard(uint64_t address);

bool has_reached_goal(void);
