/*
 * Delays the signals that arrive between two system calls. A replay can't find the instruction at
 * which such a signal came, so the tracer raises it again during the thread's next call.
 */
#pragma once

#include <signal.h>

#include "base/array.h"
#include "base/common.h"

struct held_signal {
    siginfo_t information;
    bool is_raised; /* The tracer has sent the signal again, and waits for its delivery. */
};

struct held_signals {
    ARRAY_FIELDS(struct held_signal);
    /*
     * This is when the oldest signal that has yet to be raised arrived, or zero if there is none.
     */
    uint64_t since;
};

void hold_signal(struct held_signals *held, const siginfo_t *information);
/* Call this after holding a signal for a second time, so that queued signals keep their order. */
void put_last_held_first(struct held_signals *held);
void raise_held_signals(struct held_signals *held, int tid);
/*
 * Call this at a signal's stop. If the tracer raised the signal, this restores its original siginfo
 * and stops holding it.
 */
void recognise_signal(struct held_signals *held, int tid, siginfo_t *information);

/* Sends a signal from the tracer to one thread. is_our_signal recognises such a signal. */
void send_signal(int tid, int signal);
bool is_our_signal(const siginfo_t *information);
bool has_pending_signal(int tid);
