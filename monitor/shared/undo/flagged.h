/* This module removes what the program has written to a flagged file, and nothing else. */
#pragma once

#include "file_state.h"
#include "writers.h"
#include "written_range.h"

/* A check has flagged this file at a close. The entry's `before` is how the file was then. */
struct flagged_file {
    const struct entry *entry;
    int snapshot;
    struct written_range written_range;
};

/*
 * `state` is the same file, with the later changes undone. `summary` gets what was done. Returns
 * true if the written range is no longer in the file.
 */
bool quarantine_flagged(const struct undo_area *area, const struct flagged_file *flagged_file,
                        const struct file_state *state, struct writers *writers,
                        struct failure *summary);
