/*
 * Measures what a process's replay has cost. The result is written only if the store already has
 * the file for it.
 */
#pragma once

#include "shared/translation/protocol.h"
#include "verify/image.h"

#define STATISTICS_NAME "epochs.jsonl"

struct statistics {
    uint64_t began, began_in_cycles;
    uint64_t epochs, verdicts, most_clones;
    uint64_t program, clones; /* These are the nanoseconds that each has run. */
    struct clone_costs costs;
};

struct statistics statistics_begin(void);
void statistics_note_clones(struct statistics *statistics, size_t count);
/* Adds a clone's costs. Call this just before the clone is killed. */
void statistics_add_clone(struct statistics *statistics, int tid);
void statistics_write(const struct statistics *statistics, const struct image *image, int pid);
