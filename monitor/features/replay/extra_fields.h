/* Adds to records what a system call's arguments and results don't show. */
#pragma once

#include "launch.h"
#include "shared/capture/captured_call.h"

/* Adds the content of a file that the call has mapped, or the new working directory. */
void add_mapping_or_directory(struct draft *draft, const struct task *task,
                              const struct asc_call *call, int64_t result);
/* Adds a field with the thread's memory in this range, as far as that can be read. */
void add_memory(struct draft *draft, int tid, uint64_t address, uint64_t size);
/* These two begin a START and an EXEC record. The caller adds EXEC_RANDOM. */
void describe_start(struct draft *draft, const struct launch *program, uint32_t thread);
void describe_exec(struct draft *draft, const struct launch *program, const struct task *task,
                   const struct captured_call *captured);
