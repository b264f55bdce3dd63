/* What a process's replay has cost. It is kept only where someone has made the file for it. */
#pragma once

#include "shared/translation/protocol.h"
#include "verify/image.h"

#define FIGURES_NAME "epochs.jsonl"

struct figures {
    uint64_t began, began_in_cycles;
    uint64_t epochs, verdicts, most_clones;
    uint64_t program, clones; /* in nanoseconds */
    struct clone_costs costs;
};

struct figures figures_begin(void);
void figures_note_clones(struct figures *figures, size_t count);
/* Just before its end. */
void figures_add_clone(struct figures *figures, int tid);
void figures_write(const struct figures *figures, const struct image *image, int pid);
