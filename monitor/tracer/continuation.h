/* Computes what is left to do of a call that was interrupted. */
#pragma once

#include "core/check.h"

/* Turns `call` into one for the bytes after the first `done`. Returns false if none are left. */
bool rest_of_transfer(int tid, struct asc_call *call, uint64_t done);

/*
 * Returns when the wait would end if it began now, since its real start is unknown. Zero means
 * never.
 */
uint64_t deadline_of(int tid, const struct asc_call *call);
/*
 * Shortens the call's timeout where it can. Once time is up, it returns false and gives the call's
 * result in `expired`.
 */
bool rest_of_wait(struct asc_call *call, uint64_t deadline, int64_t *expired);
