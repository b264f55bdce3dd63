/* Carries what the kernel has written for one thread into the memory of another. */
#pragma once

#include "tokens.h"
#include "transcript.h"

/* Adds a field for each place, in order, even if it is empty. */
void outputs_collect(struct draft *draft, const struct transcript *transcript, int tid,
                     int64_t result);
/* False if the thread has no room for them. Where the record has no field, it gets zeros. */
bool outputs_deliver(const struct record *record, const struct transcript *transcript, int tid,
                     const struct tokens *tokens);
