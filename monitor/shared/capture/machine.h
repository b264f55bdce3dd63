/* What recording and replaying need of a stopped thread, beyond tracee.h. */
#pragma once

#include <signal.h>

#include "record.h"

/* At an exec. */
uint64_t machine_auxiliary_vector(int tid);

/* These two pass over a page's protection. Reading stops where the file or the mapping ends. */
size_t machine_read_up_to(int tid, uint64_t address, void *bytes, size_t size);
bool machine_fill(int tid, uint64_t address, const void *bytes, size_t size);

/* Has its own instruction raised this signal? */
bool machine_has_faulted(const siginfo_t *information);
/* The length of the instruction, if it has faulted by reading the time stamp counter, or zero. */
unsigned machine_reads_clock(int tid, const siginfo_t *information);
void machine_give_clock(int tid, unsigned length, uint64_t value);

/* A string below a thread's stack, for a call that we have it make. */
struct loan {
    uint64_t address;
    size_t size;
    char *earlier; /* what was there, since a runtime of its own may have no room below */
};

uint64_t machine_lend(struct loan *loan, int tid, const char *text);
void machine_repay(struct loan *loan, int tid);
