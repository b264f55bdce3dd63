/* Holds a request against one binding's allowances. */
#pragma once

#include "shared/paths/request.h"
#include "tracer/bindings.h"

/* A symlink that the program may replace says nothing about where a path was meant to lead. */
void permit_distrust_own_links(const struct group *group, struct request *request);
/* False once the call has been refused. */
bool permit(struct task *task, const struct binding *binding, struct request *request,
            uint64_t caller);
