/*
 * An unwatched open returns through the trampoline, without a stop. It keeps its slot and its share
 * of the name lock until the tracer knows that it has returned, which any later stop proves.
 */
#pragma once

#include "pending_call.h"
#include "tracer/feature.h"

/*
 * Has the task's open run as `replacement`, unwatched. Returns false, and changes nothing, if the
 * task has to stop at the return.
 */
bool unwatched_start(struct task *task, const struct asc_call *replacement);
/* These end the task's unwatched open, if it has one. One of them comes first at each stop. */
void unwatched_end(struct task *task);
void unwatched_end_at_call(struct call_stop *stop);
/*
 * Returns true for an unwatched open that is known to have returned. If that isn't known, it makes
 * the task stop soon.
 */
bool unwatched_has_returned(const struct pending_call *pending_call);
/* Must see each call before it runs. Returns false if the call has to wait for unwatched opens. */
bool unwatched_prepare_for(struct task *task, const struct asc_call *call);
