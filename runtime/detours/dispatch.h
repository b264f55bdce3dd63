/* What the files of this library share. */
#pragma once

#include "detours.h"
#include "stub_x86_64.h"
#include "zone/zone.h"

extern struct detours {
    const struct asc_table *table; /* This is NULL until the detours are enabled. */
    bool steers_libraries;
    struct enforcers enforcers;
} detours;

static inline bool makes_task(uint32_t number) {
    return number == ASC_NR_clone || number == ASC_NR_clone3 || number == ASC_NR_fork ||
           number == ASC_NR_vfork;
}

static inline bool spares_children(const struct asc_header *header) {
    return header->flags & ASC_FLAG_ZONE;
}

static inline const struct asc_footprint *footprint_of(const struct asc_table *table,
                                                       uint32_t object) {
    uint32_t offset = table->objects[object].footprint;
    return offset ? (const void *)(table->strings + offset) : NULL;
}

/* Makes a call at a stub's gate, where the filter allows what it allows at the stub's site. */
static inline long make_call(const struct asc_call *call, uintptr_t gate) {
    const long *given = (const long *)call->arguments;
    return gated_call(given[0], given[1], given[2], given[3], given[4], given[5], call->number,
                      gate);
}

/* Gives a stub's two gates their share of its site's grants. */
void grant_stub(struct asc_layout *layout, const struct stub *stub);
/* Places each late library at the address where it will be loaded. */
void place_late_libraries(struct asc_layout *layout);
void take_over_sigsys(const struct process_start *start);

/*
 * For each kind of call that the runtime makes in the program's place, one function recognises it,
 * and one makes it.
 */
bool maps_library(const struct asc_call *call);
long map_library(const struct asc_call *call, uintptr_t gate);
bool is_sigsys_action(const struct asc_call *call);
long change_sigsys_action(const struct asc_call *call, uintptr_t gate);
bool adds_filter(const struct asc_call *call);
long add_filter(const struct asc_call *call, uintptr_t gate);

/* check_exec returns zero if an exec may go on under `children`, or else minus errno. */
bool is_checked_exec(const struct asc_call *call);
long check_exec(const struct asc_call *call);
