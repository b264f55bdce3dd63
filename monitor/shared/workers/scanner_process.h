/* One running copy of a check's command, and the protocol in docs/guides/scanning.md. */
#pragma once

#include "job.h"
#include "verify/sealed.h"

struct examiner {
    const char *name;
    uint32_t timeout;
    int channel, output;
    char last_output[256];
};

/* Needs the process to have one thread, and still all its rights. */
void examiner_spawn(struct examiner *examiner, const struct sealed *sealed, uint32_t check);
/* Both fill in the verdict's finding, unless they return PASSED. */
enum answer examiner_await_greeting(struct examiner *examiner, struct verdict *verdict);
enum answer examiner_ask(struct examiner *examiner, const struct job *job, int file,
                         struct verdict *verdict);
