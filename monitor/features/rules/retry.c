/* Tells the errors that a redirection has caused from those that the program is meant to get. */
#include "retry.h"

#include <errno.h>

#include "image_state.h"

/* If someone keeps swapping a name, the call gets the kernel's error after this many attempts. */
#define MAX_ATTEMPTS 16

enum remedy { NO_REMEDY, AVOID_OPENAT2, TAKE_ROUTES, WALK_AGAIN };

static enum remedy remedy_for(const struct pending_call *pending_call, int64_t error) {
    /* A filter may refuse openat2 with either error, but EPERM can also be the file's own. */
    if (pending_call->uses_openat2 && pending_call->call.number != ASC_NR_openat2 &&
        (error == ENOSYS || error == EPERM))
        return AVOID_OPENAT2;
    if (error == EACCES && pending_call->has_other_route && !pending_call->takes_routes)
        return TAKE_ROUTES;
    /* A walk has found that the path exists and has no symlink. A guess assumes only the latter. */
    bool is_outdated = error == ELOOP || (error == ENOENT && !pending_call->is_guess) ||
                       (error == ENOTDIR && !pending_call->uses_openat2);
    return is_outdated && pending_call->may_be_outdated && pending_call->attempts + 1 < MAX_ATTEMPTS
               ? WALK_AGAIN
               : NO_REMEDY;
}

bool retry_prepare(struct task *task, int64_t result) {
    struct pending_call *pending_call = pending_call_find(task);
    /* The trampoline's task could pass any value. */
    enum remedy remedy = remedy_for(pending_call, (int64_t) - (uint64_t)result);
    if (remedy == AVOID_OPENAT2) {
        argument_buffer_of(task->image)->lacks_openat2 |= result == -ENOSYS;
        pending_call->avoids_openat2 = true;
    } else if (remedy == TAKE_ROUTES) {
        pending_call->takes_routes = true;
    } else if (remedy == WALK_AGAIN) {
        pending_call->attempts++;
    }
    return remedy != NO_REMEDY;
}

void retry_list_errors(const struct pending_call *pending_call,
                       int64_t errors[MAX_REPORTED_ERRORS]) {
    /* Only an openat2 returns through the trampoline, and its ENOTDIR is final. */
    static const int candidates[MAX_REPORTED_ERRORS] = {ELOOP, ENOENT, EACCES, ENOSYS, EPERM};
    for (size_t i = 0; i < MAX_REPORTED_ERRORS; i++)
        if (remedy_for(pending_call, candidates[i]) != NO_REMEDY)
            *errors++ = candidates[i];
}
