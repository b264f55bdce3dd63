/*
 * A redirection makes a call use the very object that was checked. It replaces each path by a
 * string in the argument buffer. That is usually the resolved name, which has no symlink to swap.
 */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"

struct redirection {
    const char *paths[ASC_MAX_OPERANDS]; /* An operand without a path has NULL. */
    /* A path depends on a descriptor or on the working directory. */
    bool needs_stopped_siblings;
    bool needs_name_lock; /* The kernel would follow a symlink that appeared on a path. */
    /* A route can be tried if the task may not search the directories from the root down. */
    bool has_other_route;
    bool avoids_openat2;
    struct pin_paths pin; /* redirect_apply sets this if the call must go through a pin. */
};

/* Returns false if the task's open has to do without RESOLVE_NO_SYMLINKS. */
bool redirect_has_openat2(const struct task *task);
/* Returns zero, or an errno value: EPERM if there is no safe way to the object. */
int redirect_plan(struct redirection *plan, struct request *request, const struct task *task);
/* Builds the call that replaces the request's. Returns false while the argument buffer is full. */
bool redirect_apply(struct redirection *plan, struct request *request,
                    struct argument_buffer *argument_buffer, struct slot *slot,
                    struct asc_call *replacement);
