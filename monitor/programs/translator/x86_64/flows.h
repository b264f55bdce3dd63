/*
 * Collects a block's flows, which are the movements of taint that its instructions cause. An
 * instruction only saves its addresses as it runs. Code at the block's end then updates the map, or
 * writes the log, so the flags are saved at most once.
 */
#pragma once

#include "addresses.h"
#include "programs/translator/taint/record.h"

/* Adds a flow. The arguments are those of make_record, with a shadow in place of the address. */
void flows_add(enum record_kind kind, unsigned reg, struct shadow other, unsigned size,
               bool widens);
/*
 * Emits the code for the collected flows. It may be called between any two instructions, and must
 * be called once flows_are_nearly_full says so. `next` is the address at which the program could
 * resume if the cache were emptied, or zero if it can't resume here.
 */
void flows_emit(uint64_t next);
/* Does the same without saving the flags. The next instruction must set all of them. */
void flows_emit_clobbering_flags(void);
bool flows_are_nearly_full(void);
