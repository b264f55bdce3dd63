#include "affinity.h"

#include <sched.h>

#include "core/abi_x86_64.h"

#define BURST_CALLS 32
#define BURST_NANOSECONDS 20000000
#define QUIET_NANOSECONDS 50000000

static cpu_set_t allowed, chosen;
static const struct group *pinned, *caller;
static unsigned streak;
static uint64_t streak_start, last_call;
static bool is_hands_off; /* the program chooses its cores itself */

void placement_choose(unsigned offset) {
    static int first = -1;
    int core = first = first < 0 ? sched_getcpu() : first;
    if ((is_hands_off = core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0))
        return;
    while (offset > 0)
        core = (core + 1) % CPU_SETSIZE, offset -= !!CPU_ISSET((size_t)core, &allowed);
    CPU_ZERO(&chosen);
    CPU_SET((size_t)core, &chosen);
}

static void place(const struct group *group, const cpu_set_t *cores) {
    FOR_EACH_MEMBER (task, group)
        sched_setaffinity(task->tid, sizeof *cores, cores);
    sched_setaffinity(0, sizeof *cores, cores);
}

void placement_relax(const struct group *group) {
    if (pinned &&
        (group ? group == pinned : monotonic_nanoseconds() - last_call > QUIET_NANOSECONDS)) {
        place(pinned, &allowed);
        pinned = NULL, streak = 0;
    }
}

void placement_note_call(struct task *task, uint32_t number) {
    /* The program must not find out. */
    if (number == ASC_NR_sched_getaffinity || number == ASC_NR_sched_setaffinity) {
        placement_relax(pinned);
        is_hands_off |= number == ASC_NR_sched_setaffinity;
        streak = 0;
        return;
    }
    uint64_t now = monotonic_nanoseconds();
    if (caller != task->group || now - streak_start > BURST_NANOSECONDS)
        caller = task->group, streak = 0, streak_start = now;
    if (++streak == BURST_CALLS && !pinned && !is_hands_off)
        place(pinned = task->group, &chosen);
    last_call = streak >= BURST_CALLS && pinned == task->group ? now : last_call;
}

void placement_note_birth(const struct task *child) {
    if (pinned && child->group != pinned)
        sched_setaffinity(child->tid, sizeof allowed, &allowed);
}

bool placement_is_pinned(void) {
    return pinned;
}
