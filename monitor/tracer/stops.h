/* Waits for traced tasks to stop or to end, so that each gets its turn. */
#pragma once

#include "core/base.h"

struct stop {
    int tid;
    int status; /* This is the status from waitpid. */
};

/*
 * Collects all stops that are ready, and keeps only the latest of each task. Returns their number,
 * which is zero once no task is left. If `on_silence` is given, it is called whenever nothing has
 * happened for five seconds. With `expects_events`, this may also return zero after SIGIO, and does
 * so after a second at the latest.
 */
size_t stops_collect(const struct stop **stops, bool expects_events, void (*on_silence)(void));
