/*
 * The load checks make dlopen or dlsym fail where the result could lead to a refused call. They
 * enforce nothing: the filter still judges each call. docs/internals/load-checks.md explains them.
 */
#pragma once

#include "support/auxv.h"
#include "support/runtime.h"

/*
 * Judges the libraries that constructors have loaded, and may refuse the start for one. It then
 * writes the detours. This does nothing unless the program is current and its table asks for it.
 */
void start_load_checks(const struct process_start *start);
bool has_load_checks(void);

enum load_reporter {
    RUNTIME_REPORTS,
    KERNEL_LOGS, /* ascd logs it, and the runtime writes only the line. */
    TRACER_REPORTS,
};

/* This also works after freeze_variables. */
void set_load_reporter(enum load_reporter reporter);
