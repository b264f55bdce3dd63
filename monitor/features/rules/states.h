/* State machines, for calls that take time and may fail, in threads that run side by side. */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"
#include "tracer/explain.h"

enum standing {
    MAY_MOVE,
    MUST_WAIT, /* it depends on whether a sibling's call succeeds */
    MAY_NOT_MOVE,
};

/* Notes in the task's pending call what its call would do. `refusal` is for MAY_NOT_MOVE. */
enum standing states_plan(struct task *task, const struct binding *binding,
                          const struct request *request, uint64_t caller, struct refusal *refusal);
/* Does the pending call's result matter to any state? */
bool states_await(const struct task *task);
/* Makes the pending call's moves in `group`, if `result` means success. */
void states_settle(struct group *group, const struct pending_call *pending_call, int64_t result);
/* A new group starts where its parent stands. */
void states_inherit(struct group *child, struct group *parent);
/* Exec closes descriptors too. */
void states_after_exec(struct task *task);
