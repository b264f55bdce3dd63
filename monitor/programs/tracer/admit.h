/* `asc-tracer admit`: takes over from a verifier whose program needs a tracer. */
#pragma once

#include "tracer/feature.h"

/* Answers the runtime's request, and returns an exit status once the program's tree has ended. */
int admit_and_trace(const struct feature *const *features);
