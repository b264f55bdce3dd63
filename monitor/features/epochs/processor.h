/* Reads a stopped thread's registers in the form that a script holds. */
#pragma once

#include <signal.h>

#include "script.h"

struct processor_traits processor_traits(void);

bool processor_read(int tid, struct registers *registers);
/*
 * At a call's entry, gives the registers as they were before its instruction, except for rcx and
 * r11.
 */
bool processor_read_before_call(int tid, struct registers *registers);
bool processor_read_signal(int tid, siginfo_t *information);
void processor_add_vectors(struct script *script, int tid);
/* Adds the signal frame to the script. The thread must be at its handler's first instruction. */
void processor_add_frame(struct script *script, int tid);
/* Makes the thread go on at `address`, with its present address as the first argument. */
void processor_divert(int tid, uint64_t address);
