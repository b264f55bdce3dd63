/*
 * Puts a call's record into a canonical form, without the bytes that the kernel ignores. This
 * happens at the comparison and not at the capture, so that it also works for traces from earlier
 * releases.
 */
#pragma once

#include "shared/capture/record.h"

/* Builds the canonical form in `draft`, and returns its record. */
const struct record *canonical_call(struct draft *draft, const struct record *call);

/*
 * Returns whether the call attaches a socket filter. Its record then has the filter's instructions,
 * unless it comes from a trace of release 0.1.0.
 */
bool may_have_filter_program(const struct record *call);
