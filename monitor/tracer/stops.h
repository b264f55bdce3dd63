/* Waits for traced tasks to stop or to end, so that each gets its turn. */
#pragma once

#include "core/base.h"

struct stop {
    int tid;
    int status; /* as from waitpid */
};

/*
 * All that are ready, with the latest only for each task. Returns their number, which is zero once
 * no task is left. If `on_silence` is given, it is called whenever nothing has happened for long.
 * With `expects_events`, it may also be zero after SIGIO, and after a second at the latest.
 */
size_t stops_collect(const struct stop **stops, bool expects_events, void (*on_silence)(void));
