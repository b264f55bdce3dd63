/* Describes a deep rule's refusal, whether the tracer made it or the kernel. */
#pragma once

#include "core/event.h"
#include "core/rules.h"

/* Writes "host:port" to `text`, which must have room for a path. */
void describe_network(char *text, const struct asc_access_request *request);
/* Returns the file and line that restrict one of these families, or NULL. */
const char *source_of_restriction(const struct asc_table *table, uint32_t families);
/* Describes the state in which `move` could not be taken. The text lasts until the next call. */
void describe_state(struct asc_details *details, const struct asc_table *table,
                    const struct asc_state *state, uint32_t move);
