/* Signals that have come between two calls. Each is raised again during the thread's next. */
#pragma once

#include <signal.h>

#include "base/common.h"

struct held_signals {
    struct held_signal {
        siginfo_t information;
        bool is_raised;
    } * items;
    size_t count;
    uint64_t since; /* the first of those that are not raised has come; or zero */
};

void hold_signal(struct held_signals *held, const siginfo_t *information);
/* For one that has been recognised and is held again, so that a queue keeps its order. */
void put_last_held_first(struct held_signals *held);
void raise_held_signals(struct held_signals *held, int tid);
/* If we have raised this one, puts back what it first came with. */
void recognise_signal(struct held_signals *held, int tid, siginfo_t *information);

/* To one thread, from this process. */
void send_signal(int tid, int signal);
bool is_our_signal(const siginfo_t *information);
bool has_pending_signal(int tid);
