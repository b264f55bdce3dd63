/* Detects bursts of system calls, and sets the affinity for them. */
#include "affinity.h"

#include <sched.h>

#include "core/abi_x86_64.h"

#define BURST_CALLS 32
#define BURST_NANOSECONDS 20000000
#define QUIET_NANOSECONDS 50000000

static cpu_set_t allowed, chosen;
static const struct group *pinned, *caller;
static unsigned burst_calls;
static uint64_t burst_start, last_call;
static bool is_disabled; /* The program sets its own affinity, or ours is unknown. */

void affinity_choose(unsigned offset) {
    static int first = -1;
    if (first < 0)
        first = sched_getcpu();
    int core = first;
    is_disabled = core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0;
    if (is_disabled)
        return;
    while (offset > 0) {
        core = (core + 1) % CPU_SETSIZE;
        if (CPU_ISSET((size_t)core, &allowed))
            offset--;
    }
    CPU_ZERO(&chosen);
    CPU_SET((size_t)core, &chosen);
}

static void set_affinity(const struct group *group, const cpu_set_t *cores) {
    FOR_EACH_MEMBER (task, group)
        sched_setaffinity(task->tid, sizeof *cores, cores);
    sched_setaffinity(0, sizeof *cores, cores);
}

void affinity_relax(const struct group *group) {
    if (pinned &&
        (group ? group == pinned : monotonic_nanoseconds() - last_call > QUIET_NANOSECONDS)) {
        set_affinity(pinned, &allowed);
        pinned = NULL;
        burst_calls = 0;
    }
}

void affinity_note_call(struct task *task, uint32_t number) {
    /* The program must see its own affinity, and not the pinning. */
    if (number == ASC_NR_sched_getaffinity || number == ASC_NR_sched_setaffinity) {
        affinity_relax(pinned);
        is_disabled |= number == ASC_NR_sched_setaffinity;
        burst_calls = 0;
        return;
    }
    uint64_t now = monotonic_nanoseconds();
    if (caller != task->group || now - burst_start > BURST_NANOSECONDS) {
        caller = task->group;
        burst_calls = 0;
        burst_start = now;
    }
    if (++burst_calls == BURST_CALLS && !pinned && !is_disabled) {
        pinned = task->group;
        set_affinity(pinned, &chosen);
    }
    if (burst_calls >= BURST_CALLS && pinned == task->group)
        last_call = now;
}

void affinity_note_child(const struct task *child) {
    if (pinned && child->group != pinned)
        sched_setaffinity(child->tid, sizeof allowed, &allowed);
}

bool affinity_is_pinned(void) {
    return pinned;
}
