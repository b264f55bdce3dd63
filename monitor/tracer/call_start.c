/* Keeps the times at which a thread was seen to begin a call, or was found asleep in one. */
#include "call_start.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/process.h"
#include "continuation.h"
#include "core/abi_x86_64.h"

#define SHORTEST_PAUSE (10 * NS_PER_MILLISECOND)
#define LONGEST_PAUSE (100 * NS_PER_MILLISECOND)
/* The pause grows to this fraction of the quiet time, so that an idle program costs little. */
#define QUIET_PER_PAUSE 16
/* However many threads there are, sampling takes at most this fraction of a core. */
#define PAUSE_PER_COST 100

void call_starts_note(struct call_starts *starts, const struct asc_call *call) {
    starts->seen = (struct call_start){.call = *call, .time = monotonic_nanoseconds()};
}

bool read_blocking_call(int tid, struct asc_call *call) {
    char text[256] = "";
    SCOPED_FD file = open(proc_path(tid, "syscall").path, O_RDONLY | O_CLOEXEC);
    *call = (struct asc_call){.architecture = ASC_NATIVE_ARCHITECTURE};
    uint64_t *a = call->arguments;
    return read(file, text, sizeof text - 1) > 0 &&
           sscanf(text,
                  "%" SCNu32 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64
                  " %*x %" SCNx64,
                  &call->number, &a[0], &a[1], &a[2], &a[3], &a[4], &a[5], &call->site) == 8;
}

static uint64_t count_switches(int tid) {
    SCOPED_FD process = process_open(tid);
    SCOPED_MEMORY char *status = process_status(process);
    const char *line = status_line(status, "voluntary_ctxt_switches");
    return line ? strtoull(line, NULL, 10) : 0;
}

static bool is_start_of(const struct call_start *start, const struct asc_call *call) {
    return asc_equal(&start->call, call, sizeof *call);
}

bool call_starts_sample(struct call_starts *starts, int tid) {
    struct asc_call call;
    if (!read_blocking_call(tid, &call) || !can_time_out(&call) ||
        is_start_of(&starts->seen, &call))
        return false;
    uint64_t switches = count_switches(tid);
    if (switches == starts->sampled.switches)
        return false;
    /* The clock is read last, so the sleep that has been counted began before this time. */
    starts->sampled =
        (struct call_start){.call = call, .switches = switches, .time = monotonic_nanoseconds()};
    return true;
}

uint64_t call_starts_find(const struct call_starts *starts, int tid, const struct asc_call *call) {
    /* A filter treats equal calls alike, so the tracer has seen this very call. */
    if (is_start_of(&starts->seen, call))
        return starts->seen.time;
    /* The present stop is one more switch. Any other would mean that the sample is out of date. */
    if (is_start_of(&starts->sampled, call) && count_switches(tid) == starts->sampled.switches + 1)
        return starts->sampled.time;
    return monotonic_nanoseconds();
}

uint64_t sampling_pause(uint64_t quiet, uint64_t cost) {
    uint64_t pause = quiet / QUIET_PER_PAUSE;
    pause = pause < SHORTEST_PAUSE ? SHORTEST_PAUSE : pause > LONGEST_PAUSE ? LONGEST_PAUSE : pause;
    return pause > cost * PAUSE_PER_COST ? pause : cost * PAUSE_PER_COST;
}
