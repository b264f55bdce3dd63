/* What is left to do of a call that was interrupted. */
#pragma once

#include "core/check.h"

/* Turns `call` into one for the bytes after the first `done`. False if there is nothing to do. */
bool rest_of_transfer(int tid, struct asc_call *call, uint64_t done);

/* When the wait would end if it began now, since nobody knows when it did. Zero for never. */
uint64_t deadline_of(int tid, const struct asc_call *call);
/* Shortens the call's timeout where it can. False, with the call's result, once time is up. */
bool rest_of_wait(struct asc_call *call, uint64_t deadline, int64_t *expired);
