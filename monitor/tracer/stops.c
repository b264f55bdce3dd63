/* Collects stops from waitpid, and polls briefly before it sleeps. */
#include "stops.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "tasks.h"

#define POLL_NANOSECONDS 100000
/* After a vain poll, this many waits go without one. The number doubles while polls stay vain. */
#define SHORTEST_BACKOFF 16
#define LONGEST_BACKOFF 512
/* Many programs stop only to exit, and a vain poll would add to the cost of each start. */
#define WAITS_BEFORE_FIRST_POLL 4

static bool take_ready(struct stop *stop) {
    return (stop->tid = waitpid(-1, &stop->status, __WALL | WNOHANG)) > 0;
}

static bool is_woken_within(uint64_t nanoseconds) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGIO);
    const struct timespec timeout = {.tv_sec = (time_t)(nanoseconds / NS_PER_SECOND),
                                     .tv_nsec = (long)(nanoseconds % NS_PER_SECOND)};
    return sigtimedwait(&signals, NULL, &timeout) > 0 || errno != EAGAIN;
}

/* The process that is to cause the event may need this core. */
static bool has_event(void) {
    if (is_woken_within(0))
        return true;
    sched_yield();
    return false;
}

/*
 * Waking an idle core can take longer than a call does, so in a burst of calls we stay awake.
 * Returns whether there is a stop, which is then in `stop`, or else an event.
 */
static bool poll_briefly(struct stop *stop, bool expects_events) {
    static unsigned waits_to_go = WAITS_BEFORE_FIRST_POLL, backoff = SHORTEST_BACKOFF;
    if (waits_to_go > 0) {
        waits_to_go--;
        return false;
    }
    /* A stop that is there at once doesn't show that polls pay: the task may share this core. */
    if (take_ready(stop))
        return true;
    for (uint64_t deadline = monotonic_nanoseconds() + POLL_NANOSECONDS;
         monotonic_nanoseconds() < deadline;) {
        bool has_any = expects_events && has_event();
        if (take_ready(stop) || has_any) {
            backoff = SHORTEST_BACKOFF;
            return true;
        }
    }
    waits_to_go = backoff;
    backoff = backoff < LONGEST_BACKOFF ? 2 * backoff : backoff;
    return false;
}

static void wait_for_one(struct stop *stop, bool expects_events, uint64_t deadline) {
    if (poll_briefly(stop, expects_events))
        return;
    if (deadline == NEVER) {
        stop->tid = waitpid(-1, &stop->status, __WALL);
        return;
    }
    /* A SIGCHLD may be left over from a stop that has been taken already. */
    while (!take_ready(stop) && (stop->tid == 0 || expects_events)) {
        uint64_t now = monotonic_nanoseconds();
        if (now >= deadline || !is_woken_within(deadline - now))
            return;
        if (expects_events) {
            take_ready(stop);
            return;
        }
    }
}

/* waitpid favours the youngest tasks. If we took one at a time, busy ones could starve the rest. */
ssize_t stops_collect(const struct stop **stops, bool expects_events, uint64_t deadline) {
    static ARRAY(struct stop) found;
    found.count = 0;
    struct stop stop = {0};
    wait_for_one(&stop, expects_events, deadline);
    if (stop.tid < 0 && !expects_events)
        return -1;
    for (bool has_one = stop.tid > 0; has_one; has_one = tasks_count() > 1 && take_ready(&stop)) {
        /* A task that has been killed since is no longer at its earlier stop. */
        size_t at = 0;
        while (at < found.count &&
               !(found.items[at].tid == stop.tid && WIFSTOPPED(found.items[at].status)))
            at++;
        if (at < found.count)
            found.items[at] = stop;
        else
            ARRAY_APPEND(&found, stop);
    }
    *stops = found.items;
    return (ssize_t)found.count;
}
