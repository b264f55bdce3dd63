/* The standard streams that asc-tandem was started with, which belong to the program. */
#pragma once

#include "shared/capture/captured_call.h"
#include "tracer/tasks.h"

/*
 * Notes which files the streams are, and replaces this process's standard input and output with
 * /dev/null. Otherwise, whoever is at their other end would not see the program close them.
 */
void leave_streams_to_program(void);
/* Returns IS_OUTPUT or IS_ERROR_OUTPUT if the call transfers data on that stream, or else zero. */
uint16_t stream_flags(const struct task *task, const struct captured_call *captured);
