/*
 * A scanner process is one running copy of a check's command. docs/guides/scanning.md has the
 * protocol that it speaks.
 */
#pragma once

#include "job.h"
#include "verify/sealed.h"

struct scanner_process {
    const char *name;
    uint32_t timeout;
    int channel, output;
    char last_output[256];
};

/* The calling process must have only one thread, and must not have dropped its privileges yet. */
void scanner_process_spawn(struct scanner_process *scanner_process, const struct sealed *sealed,
                           uint32_t check);
/* These two fill in the verdict's finding, unless they return PASSED. */
enum answer scanner_process_await_greeting(struct scanner_process *scanner_process,
                                           struct verdict *verdict);
enum answer scanner_process_ask(struct scanner_process *scanner_process, const struct job *job,
                                int file, struct verdict *verdict);
