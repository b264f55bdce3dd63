/*
 * This module runs the state rules' machines. A call moves them only if it succeeds, and the calls
 * of several threads may be running at once.
 */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"
#include "tracer/explain.h"

enum state_verdict {
    MAY_MOVE,
    MUST_WAIT, /* The verdict depends on whether a sibling's running call succeeds. */
    MAY_NOT_MOVE,
};

/* Notes the call's moves in the task's pending call. Fills in `refusal` for MAY_NOT_MOVE. */
enum state_verdict states_plan(struct task *task, const struct binding *binding,
                               const struct request *request, uint64_t caller,
                               struct refusal *refusal);
/* Returns true if the pending call's result matters to any machine. */
bool states_need_result(const struct task *task);
/* Makes the pending call's moves in `group`, if `result` means success. */
void states_commit(struct group *group, const struct pending_call *pending_call, int64_t result);
/* Gives a new process a copy of its parent's states and tracked files. */
void states_inherit(struct group *child, struct group *parent);
/* Makes the closing moves of the tracked files that the exec has closed. */
void states_after_exec(struct task *task);
