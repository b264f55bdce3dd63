/*
 * A call's record, without what the kernel ignores. This is done at the comparison, and not as the
 * call is noted, so that it also holds for traces from earlier releases.
 */
#pragma once

#include "shared/capture/record.h"

/* Returns the draft's record. */
const struct record *canonical_call(struct draft *draft, const struct record *call);

/* Does it have a socket filter's instructions, unless it comes from a trace of release 0.1.0? */
bool may_have_filter_program(const struct record *call);
