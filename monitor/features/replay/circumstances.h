/* What a recorder has to find out besides a call's arguments and results. */
#pragma once

#include "launch.h"
#include "shared/capture/transcript.h"

_Noreturn void refuse_unknown(const struct transcript *transcript);
/* Or whoever is at their other end would not see the program close them. */
void leave_streams_to_program(void);
/* Does the call use the standard output or error that we were started with? */
uint16_t stream_flags(const struct task *task, const struct transcript *transcript);
void add_mapping_or_folder(struct draft *draft, const struct task *task,
                           const struct asc_call *call, int64_t result);
/* Each begins its record, which still lacks the random bytes. */
void add_memory(struct draft *draft, int tid, uint64_t address, uint64_t size);
void describe_start(struct draft *draft, const struct launch *program, uint32_t thread);
void describe_exec(struct draft *draft, const struct launch *program, const struct task *task,
                   const struct transcript *transcript);
