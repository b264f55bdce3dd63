/* Fails a refused call, kills its process, or in audit mode only reports it. */
#include "refuse.h"

#include <errno.h>
#include <signal.h>
#include <sodium.h>

#include "tracee.h"

/* Audit mode explains each thing once. What this table forgets is merely explained again. */
bool is_first_occurrence(const struct image *image, const struct refusal *refusal) {
    static uint64_t seen[1 << 16];
    const struct asc_details *details = &refusal->details;
    const uint64_t facts[] = {image->serial,   refusal->call.site, refusal->call.number,
                              details->access, details->caller,    refusal->violation};
    const char *target = details->corruption ? details->corruption->load
                         : details->target   ? details->target
                         : details->finding  ? details->finding
                                             : "";
    uint64_t hash[2];
    crypto_generichash((uint8_t *)hash, sizeof hash, (const uint8_t *)target, strlen(target),
                       (const uint8_t *)facts, sizeof facts);
    uint64_t *slot = &seen[hash[0] % ASC_COUNT(seen)], previous = *slot;
    return (*slot = hash[1]) != previous;
}

void kill_process(const struct task *task) {
    /* PID 1 ignores a SIGKILL from its own namespace, but PTRACE_O_EXITKILL ends it. */
    SCOPED_FD process = process_open(task->tid);
    if (process_status_field(process, "Tgid") == 1 ||
        (kill(task->tid, SIGKILL) < 0 && errno != ESRCH))
        _exit(EXIT_FAILURE);
}

static bool is_survivable(enum asc_verdict violation, uint32_t flags) {
    switch (violation) {
    case ASC_VIOLATES_DENY:
    case ASC_VIOLATES_PATH:
    case ASC_VIOLATES_ADDRESS:
    case ASC_VIOLATES_BYPASS:
    case ASC_VIOLATES_UNLISTED:
    case ASC_VIOLATES_UNREADABLE:
        return !(flags & ASC_FLAG_KILL_DENIED);
    default:
        return violation == ASC_VIOLATES_ESCAPE;
    }
}

bool refuse(struct task *task, const struct image *image, const struct refusal *refusal) {
    uint32_t flags = image_header(image)->flags;
    if (flags & ASC_FLAG_AUDIT && refusal->violation != ASC_VIOLATES_ESCAPE) {
        if (is_first_occurrence(task->image, refusal))
            explain(task, image, refusal, ASC_AUDITED);
        return false;
    }
    bool survives = is_survivable(refusal->violation, flags);
    tracee_answer(task->tid, -EACCES);
    explain(task, image, refusal, survives ? ASC_FAILED : ASC_KILLED);
    if (!survives)
        kill_process(task);
    return true;
}
