#include "traces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/common.h"

static struct asc_assignment assignment; /* our own copy, since the program can write the roster */
static struct asc_roster *roster;
static int file;

static off_t offset_of(uint32_t index) {
    return (off_t)(sizeof *roster + index * asc_trace_size(assignment.capacity));
}

static void *map(off_t offset, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/* However we end, the kernel then marks the roster. */
static bool register_death(void) {
    static struct robust_list_head head;
    static struct robust_list entry = {&head.list};
    head = (struct robust_list_head){{&entry}, (char *)&roster->worker - (char *)&entry, NULL};
    roster->worker = (uint32_t)gettid();
    return syscall(SYS_set_robust_list, &head, sizeof head) == 0;
}

uint32_t *traces_adopt(int traces) {
    file = traces;
    if (!(roster = map(0, sizeof *roster)))
        return NULL;
    assignment = roster->assignment;
    bool is_known =
        assignment.version == ASC_FORMAT_VERSION && assignment.trace_count <= ASC_MAX_TRACES;
    return is_known && register_death() ? &roster->is_asleep : NULL;
}

/* A trace that we can't map or lock is one that its own process will check. */
static void check(uint32_t index) {
    static struct asc_trace *traces[ASC_MAX_TRACES];
    /* Two workers may both map it, which only wastes addresses. */
    struct asc_trace *trace = ASC_READ(traces[index]);
    if (!trace)
        ASC_PUBLISH(traces[index],
                    trace = map(offset_of(index), asc_trace_size(assignment.capacity)));
    if (!trace || !ASC_SWAP(trace->lock, ASC_UNLOCKED, ASC_LOCKED))
        return;
    asc_trace_check(trace, assignment.capacity);
    if (asc_trace_unlock(trace))
        syscall(SYS_futex, &trace->lock, FUTEX_WAKE, INT32_MAX);
}

bool traces_check_full_buffers(void) {
    bool has_worked = false;
    for (uint32_t i = 0; roster && i < ASC_COUNT(roster->full); i++) {
        uint64_t full = ASC_READ(roster->full[i]) ? __sync_fetch_and_and(&roster->full[i], 0) : 0;
        for (; full; full &= full - 1, has_worked = true) {
            uint32_t index = 64 * i + (uint32_t)__builtin_ctzll(full);
            if (index < assignment.trace_count)
                check(index);
        }
    }
    return has_worked;
}

void traces_free_those_of_the_dead(void) {
    for (uint32_t i = 0; i < assignment.trace_count; i++) {
        int32_t owner = ASC_READ(roster->owners[i]);
        if (owner > 0 && kill(owner, 0) < 0 && errno == ESRCH &&
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(i),
                      (off_t)asc_trace_size(assignment.capacity)) == 0)
            ASC_PUBLISH(roster->owners[i], 0);
    }
}
