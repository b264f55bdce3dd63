/* Implements `paths: landlock` and `signals: own`, since a process can restrict only itself. */
#pragma once

#include "support/runtime.h"

#include <linux/filter.h>

/* What is left of a table's rules, once this kernel's Landlock has taken its share. */
enum remaining_rules { NO_RULES, RULES_FOR_ASCD_OR_TRACER, RULES_FOR_TRACER };
/* This changes nothing, and works before the loader has run. */
enum remaining_rules rules_left_by_landlock(const struct asc_table *table);
/* Returns the header as the tracer or ascd would apply it. */
struct asc_header header_left_by_landlock(const struct asc_header *header);

/* Call this once a helper has read the seal. It ends the start if Landlock's share has changed. */
void require_same_share(void);

/*
 * Enters a Landlock domain and adds its guard filter, if the policy asks for that. The SIGSYS
 * handler can still reach the log and the collector of `handler`, which is NULL under a tracer.
 */
void enter_landlock(const struct asc_context *handler, void (*add_filter)(struct sock_fprog));
