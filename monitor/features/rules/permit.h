/* Checks a request against the `allow` entries of one binding. */
#pragma once

#include "shared/paths/request.h"
#include "tracer/bindings.h"

/*
 * Stops trusting the spelling of each path that has a symlink which the program may replace. Such a
 * link says nothing about where the path was meant to lead.
 */
void permit_distrust_own_links(const struct group *group, struct request *request);
/* Returns true if `permit` would neither refuse nor report the call. */
bool permit_is_certain(const struct binding *binding, struct request *request, uint64_t caller);
/* Returns false if it has refused the call. */
bool permit(struct task *task, const struct binding *binding, struct request *request,
            uint64_t caller);
