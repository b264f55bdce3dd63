/* Carries what the kernel has written for one thread into the memory of another. */
#pragma once

#include "tokens.h"
#include "transcript.h"

/* How much has been written there. Ask for each outlet in order, with the same `left`. */
size_t output_size(const struct outlet *outlet, int tid, int64_t result, uint64_t *left);
/* Adds a field for each place, in order, even if it is empty. */
void outputs_collect(struct draft *draft, const struct transcript *transcript, int tid,
                     int64_t result);
/* False if the thread has no room for them. Where the record has no field, it gets zeros. */
bool outputs_deliver(const struct record *record, const struct transcript *transcript, int tid,
                     const struct tokens *tokens);
