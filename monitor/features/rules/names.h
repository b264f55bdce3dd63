/*
 * Only an open can be made to follow no symlink. For the other calls, no task of the tree may
 * rename or link anything between the check of a path and the call's return.
 */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"

/* Would a path that is resolved now still lead there when its call runs? */
bool names_are_still(const struct task *task);
/* False if this rename or link could mislead a running call. Later calls then wait their turn. */
bool names_may_move(const struct pending_call *pending_call, const struct request *request);

void names_take(struct pending_call *pending_call, const struct request *request,
                bool needs_still_names);
void names_release(struct pending_call *pending_call);
