/*
 * The functions by which admission starts the recorder. They exist only in the build with RECORDS.
 */
#pragma once

#include "support/runtime.h"

/*
 * Call this before admission. Returns the descriptor of the access logs if the verifier must find a
 * worker for them, or else -1.
 */
long start_recording(const char *verifier, char **environment);
/* Call this after admission, if there is a tracer. */
void show_log_to_tracer(void);
