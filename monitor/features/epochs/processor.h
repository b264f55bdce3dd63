/* A stopped thread's state, as a script has it. */
#pragma once

#include <signal.h>

#include "script.h"

struct processor_traits processor_traits(void);

bool processor_read(int tid, struct registers *registers);
/* At a call's entry: as they were before its instruction, except for rcx and r11. */
bool processor_read_before_call(int tid, struct registers *registers);
bool processor_read_signal(int tid, siginfo_t *information);
void processor_add_vectors(struct script *script, int tid);
/* At a handler's first instruction. */
void processor_add_frame(struct script *script, int tid);
/* The thread goes on at `address`, with its present one as the first argument. */
void processor_divert(int tid, uint64_t address);
