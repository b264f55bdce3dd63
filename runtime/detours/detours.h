/*
 * Detours let the runtime see a few calls before they are made, which is otherwise a tracer's job.
 * They enforce nothing themselves: the filter judges each call, whichever way it has come.
 */
#pragma once

#include "admission/layout.h"
#include "admission/zone.h"
#include "support/auxv.h"
#include "support/runtime.h"
#include "verify/verify.h"

/* What the kernel does for a program that has no tracer. */
struct enforcers {
    struct asc_kernel_rules rules;
    bool daemon_logs;    /* The LSM has rules for the program, so its events go by way of ascd. */
    bool lsm_sees_traps; /* ascd logs each call for which the filter kills. */
};

/* Diverts the loader's sites before it runs, so that it maps each library into the zone. */
void detour_loader(const struct asc_table *table, uint32_t object, uintptr_t bias);

/* Notes which files the late libraries are, and claims a zone for them. */
bool find_late_libraries(const struct own_layout *own, const struct process_start *start);

/*
 * Diverts the sites of all placed objects, and adds the late libraries and the stubs to the layout.
 * Fills in what the filter must know. The stubs pass every call on until enable_detours.
 */
bool install_detours(struct asc_layout *layout, struct asc_zone *zone);
/* Grants the further calls that the detours make at the handler's site. */
void grant_detour_calls(struct asc_layout *layout, const struct enforcers *enforcers);

/* Call one of these two before freeze_variables. */
void enable_detours(const struct asc_table *table, const struct process_start *start,
                    const struct enforcers *enforcers);
void disable_detours(void);
/* Call this after the filter. In a program that executes others, it refuses all calls from outside
 * the zone. */
void close_zone(void);
/* Says whether any site has been diverted. */
bool has_detours(void);
