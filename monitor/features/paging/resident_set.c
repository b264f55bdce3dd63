/* Evicts pages in the order of their arrival, and gives the faulting threads their turns. */
#include "resident_set.h"

void resident_set_init(struct resident_set *resident_set, struct plaintext *plain) {
    uint64_t pages = plain->source.size / ASC_PAGE_SIZE, slots = plain->source.record.slot_count;
    /*
     * Slots beyond this number would never be used, and with this many no thread waits for a turn.
     */
    slots = slots < pages + ASC_MIN_RESIDENT_PAGES ? slots : pages + ASC_MIN_RESIDENT_PAGES;
    *resident_set = (struct resident_set){.plain = plain,
                                          .is_present = allocate(pages * sizeof(bool)),
                                          .slots = allocate(slots * sizeof(uint64_t)),
                                          .slot_count = slots};
}

static bool *presence_of(const struct resident_set *resident_set, uint64_t page) {
    return &resident_set->is_present[(page - resident_set->plain->source.start) / ASC_PAGE_SIZE];
}

static bool add(struct resident_set *resident_set, uint64_t page, struct failure *failure) {
    uint64_t *slot = &resident_set->slots[resident_set->additions % resident_set->slot_count];
    if (resident_set->additions++ >= resident_set->slot_count) {
        if (!plaintext_remove(resident_set->plain, *slot, ASC_PAGE_SIZE, failure))
            return false;
        *presence_of(resident_set, *slot) = false;
    }
    *slot = page;
    *presence_of(resident_set, page) = plaintext_add(resident_set->plain, page, failure);
    return *presence_of(resident_set, page);
}

/*
 * A turn allows as many faults as one instruction can need. So a holder that faults again after
 * those has finished its instruction, and its turn is over.
 */
static bool may_add(struct resident_set *resident_set, const struct fault *fault, bool is_oldest) {
    struct turn *turn = &resident_set->turn;
    uint64_t now = monotonic_nanoseconds();
    bool is_holder = fault->space == turn->holder.space && fault->thread == turn->holder.thread;
    bool is_over = is_holder ? turn->faults_left == 0 : now - turn->last_served > TURN_NANOSECONDS;
    if (is_over && is_oldest) {
        *turn = (struct turn){.holder = *fault,
                              .first_addition = resident_set->additions,
                              .last_served = now,
                              .faults_left = ASC_MIN_RESIDENT_PAGES};
    } else if (is_over && is_holder) {
        turn->last_served = 0;
        return false;
    } else if (!is_holder) {
        return resident_set->additions - turn->first_addition + turn->faults_left <
               resident_set->slot_count;
    }
    turn->faults_left--;
    turn->last_served = now;
    return true;
}

enum fault_result resident_set_serve(struct resident_set *resident_set, const struct fault *fault,
                                     bool is_oldest, struct failure *failure) {
    if (*presence_of(resident_set, fault->page))
        return SERVED;
    if (!may_add(resident_set, fault, is_oldest))
        return NOT_YET;
    return add(resident_set, fault->page, failure) ? SERVED : FAILED;
}
