/*
 * The taint that a block's instructions move. Each only notes its addresses as it runs, and code
 * at the block's end then updates the map, or writes the log. So flags are saved once at most.
 */
#pragma once

#include "addresses.h"
#include "programs/translator/taint/record.h"

void flows_add(enum record_kind kind, unsigned reg, struct spot other, unsigned size, bool widens);
/*
 * May be called between any two instructions, and must be once they are many. `next` is where the
 * program could go on in another translation, or zero.
 */
void flows_emit(uint64_t next);
/* Just before an instruction that sets every flag, which then need no saving. */
void flows_emit_over_flags(void);
bool flows_are_many(void);
