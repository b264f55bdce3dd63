#include "stops.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "tasks.h"

#define POLL_NANOSECONDS 100000
#define WAITS_BETWEEN_VAIN_POLLS 64
/* Many programs stop only to exit, and a vain poll would add to the cost of each start. */
#define WAITS_BEFORE_FIRST_POLL 4
#define SILENT_SECONDS 5

static int take_ready(int *status) {
    return waitpid(-1, status, __WALL | WNOHANG);
}

/* Waking an idle core can take longer than a call does, so in a burst of calls we stay awake. */
static int poll_briefly(int *status) {
    static unsigned waits_to_go = WAITS_BEFORE_FIRST_POLL;
    if (waits_to_go > 0) {
        waits_to_go--;
        return 0;
    }
    int tid;
    uint64_t deadline = monotonic_nanoseconds() + POLL_NANOSECONDS;
    while ((tid = take_ready(status)) == 0 && monotonic_nanoseconds() < deadline) {
    }
    waits_to_go = tid ? 0 : WAITS_BETWEEN_VAIN_POLLS;
    return tid;
}

static bool is_woken_within(time_t seconds) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGIO);
    return sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = seconds}) > 0 ||
           errno != EAGAIN;
}

/* No polling here: the workers need the cores. */
static int wait_for_one_or_news(int *status) {
    int tid = take_ready(status);
    return tid > 0 ? tid : is_woken_within(1) ? take_ready(status) : 0;
}

static int wait_for_one(int *status, void (*on_silence)(void)) {
    int tid = poll_briefly(status);
    while (tid == 0 && on_silence && (tid = take_ready(status)) == 0)
        if (!is_woken_within(SILENT_SECONDS))
            on_silence();
    return tid ? tid : waitpid(-1, status, __WALL);
}

/* waitpid favours the youngest tasks, so if we took one at a time, busy ones could starve the rest.
 */
size_t stops_collect(const struct stop **stops, bool expects_news, void (*on_silence)(void)) {
    static struct stop *found;
    static size_t capacity;
    size_t count = 0;
    struct stop stop;
    stop.tid =
        expects_news ? wait_for_one_or_news(&stop.status) : wait_for_one(&stop.status, on_silence);
    for (; stop.tid > 0; stop.tid = tasks_count() > 1 ? take_ready(&stop.status) : 0) {
        /* A task that has been killed since is no longer at its earlier stop. */
        size_t at = 0;
        while (at < count && !(found[at].tid == stop.tid && WIFSTOPPED(found[at].status)))
            at++;
        if (at == capacity)
            found = resize(found, capacity = 2 * capacity + 16, sizeof stop);
        found[at] = stop;
        count += at == count;
    }
    *stops = found;
    return count;
}
