/*
 * Makes a call use the very object that was checked. Each path is replaced by a copy in the
 * argument buffer, as a rule by the name that it resolved to, in which no symlink is left to swap.
 */
#pragma once

#include "pending_call.h"
#include "shared/paths/request.h"

struct redirection {
    const char *paths[ASC_MAX_OPERANDS]; /* NULL where the call has none */
    bool needs_still_siblings;           /* some path depends on a descriptor or the folder */
    bool needs_still_names;              /* the kernel would follow a symlink that appeared on it */
    bool has_other_route; /* to try if the task may not search its way from the root */
    bool avoids_openat2;
    struct pin_paths pin; /* set once it is applied, if the call must go through a pin */
};

/* Returns zero, or an errno value: EPERM if there is no safe way to the object. */
int redirect_plan(struct redirection *plan, struct request *request, const struct task *task);
/* False while the argument buffer is full. */
bool redirect_apply(struct redirection *plan, struct request *request,
                    struct argument_buffer *argument_buffer, struct slot *slot,
                    struct asc_call *replacement);
