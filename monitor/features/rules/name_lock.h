/*
 * The name lock keeps a checked path from being changed before the kernel uses it. Only an open can
 * be told to follow no symlink. For the other calls, no task of the tree may rename or link
 * anything between the check of a path and the call's return. Such calls share the lock, and a
 * rename or link needs it for itself.
 */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"

/* Returns false while a rename or link is running or waiting, so that the task has to wait. */
bool name_lock_may_resolve(const struct task *task);
/* Returns false if this rename or link could mislead a running call. Later calls then queue. */
bool name_lock_may_move(const struct pending_call *pending_call, const struct request *request);

/* Takes the lock for a call that is about to run, if it needs the lock. */
void name_lock_acquire(struct pending_call *pending_call, const struct request *request,
                       bool needs_name_lock);
/* Gives up the lock or the call's place in the queue, if it has either. */
void name_lock_release(struct pending_call *pending_call);
/* Takes the lock from each holder whose call has ended without the tracer's knowledge. */
void name_lock_release_each(bool (*is_over)(const struct pending_call *));
