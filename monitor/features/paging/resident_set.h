/*
 * Which pages are plain, and whose fault is served next. Eviction is first in, first out.
 *
 * Threads that evict each other's pages could all stand still, so one of them has the turn: no
 * page that is added during it may go until the thread has got past its instruction.
 */
#pragma once

#include "plaintext.h"

/* A holder that is silent for so long has what it needs, or isn't running. */
#define TURN_NANOSECONDS 200000

struct fault {
    int space; /* its userfaultfd */
    uint32_t thread;
    uint64_t page; /* as the file has it */
};

struct residence {
    struct plaintext *plain;
    bool *is_present; /* by page */
    uint64_t *slots, slot_count, additions;
    struct {
        struct fault holder;
        uint64_t first_addition, last_served;
        unsigned faults_left;
    } turn;
};

void residence_begin(struct residence *residence, struct plaintext *plain);

enum service { SERVED, NOT_YET, FAILED };

/* Call it for the oldest fault first, since that is who gets the next turn. */
enum service residence_serve(struct residence *residence, const struct fault *fault, bool is_oldest,
                             struct failure *failure);
