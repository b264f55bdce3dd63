#include "resident_set.h"

void residence_begin(struct residence *residence, struct plaintext *plain) {
    uint64_t pages = plain->source.size / ASC_PAGE_SIZE, slots = plain->source.record.slot_count;
    /* Spare slots would change nothing, and then nobody needs to wait for a turn. */
    slots = slots < pages + ASC_MIN_RESIDENT_PAGES ? slots : pages + ASC_MIN_RESIDENT_PAGES;
    *residence = (struct residence){.plain = plain,
                                    .is_present = allocate(pages * sizeof(bool)),
                                    .slots = allocate(slots * sizeof(uint64_t)),
                                    .slot_count = slots};
}

static bool *presence_of(const struct residence *residence, uint64_t page) {
    return &residence->is_present[(page - residence->plain->source.start) / ASC_PAGE_SIZE];
}

static bool add(struct residence *residence, uint64_t page, struct failure *failure) {
    uint64_t *slot = &residence->slots[residence->additions % residence->slot_count];
    if (residence->additions++ >= residence->slot_count) {
        if (!plaintext_remove(residence->plain, *slot, ASC_PAGE_SIZE, failure))
            return false;
        *presence_of(residence, *slot) = false;
    }
    *slot = page;
    return *presence_of(residence, page) = plaintext_add(residence->plain, page, failure);
}

/* No instruction needs more pages than a turn allows, so a fault beyond them is for a later one. */
static bool may_add(struct residence *residence, const struct fault *fault, bool is_oldest) {
    typeof(residence->turn) *turn = &residence->turn;
    uint64_t now = monotonic_nanoseconds();
    bool is_holder = fault->space == turn->holder.space && fault->thread == turn->holder.thread;
    bool is_over = is_holder ? turn->faults_left == 0 : now - turn->last_served > TURN_NANOSECONDS;
    if (is_over && is_oldest) {
        *turn = (typeof(*turn)){*fault, residence->additions, now, ASC_MIN_RESIDENT_PAGES};
    } else if (is_over && is_holder) {
        turn->last_served = 0;
        return false;
    } else if (!is_holder) {
        return residence->additions - turn->first_addition + turn->faults_left <
               residence->slot_count;
    }
    turn->faults_left--;
    turn->last_served = now;
    return true;
}

enum service residence_serve(struct residence *residence, const struct fault *fault, bool is_oldest,
                             struct failure *failure) {
    if (*presence_of(residence, fault->page))
        return SERVED;
    if (!may_add(residence, fault, is_oldest))
        return NOT_YET;
    return add(residence, fault->page, failure) ? SERVED : FAILED;
}
