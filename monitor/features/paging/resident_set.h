/*
 * Decides which pages stay decrypted, and whose fault is served next. Eviction is first in, first
 * out.
 *
 * Threads that evict each other's pages could livelock. So one thread at a time holds the turn, and
 * no page that is added during the turn is evicted until that thread has finished its instruction.
 */
#pragma once

#include "plaintext.h"

/* A holder that makes no fault for this long has the pages that it needs, or isn't running. */
#define TURN_NANOSECONDS 200000

struct fault {
    int space; /* the userfaultfd of its address space */
    uint32_t thread;
    uint64_t page; /* the page's address in the file, before relocation */
};

struct turn {
    struct fault holder;
    uint64_t first_addition; /* the count of additions when the turn began */
    uint64_t last_served;    /* in nanoseconds */
    unsigned faults_left;
};

struct resident_set {
    struct plaintext *plain;
    bool *is_present; /* one flag for each page */
    uint64_t *slots;  /* a ring of the present pages' addresses */
    uint64_t slot_count, additions;
    struct turn turn;
};

void resident_set_init(struct resident_set *resident_set, struct plaintext *plain);

enum fault_result { SERVED, NOT_YET, FAILED };

/*
 * Adds the faulting page, unless that must wait. Call it for the oldest fault first, since that
 * fault's thread gets the next turn.
 */
enum fault_result resident_set_serve(struct resident_set *resident_set, const struct fault *fault,
                                     bool is_oldest, struct failure *failure);
