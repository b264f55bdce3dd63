/* How admission starts the recorder of protected variables. */
#pragma once

#include "support/runtime.h"

/*
 * Only in the build with RECORDS: before admission, and after it if there is a tracer. The first
 * returns the descriptor of the traces if the verifier is to find them a worker, or else -1.
 */
long start_recording(const char *verifier, char **environment);
void show_trace_to_tracer(void);
