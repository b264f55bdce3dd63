/* What the kernel has put into the program's memory, and which of that is input. */
#pragma once

#include "epoch_state.h"

/* As the table's types say, and for the few calls that bring data without having any. */
void note_received(struct epoch_state *epoch_state, int64_t result);
/* After an mmap that no clone repeats, or an mremap of the same. */
void note_mapped(struct epoch_state *epoch_state, uint64_t address);
/* How many bytes of a file this call would map. */
uint64_t size_of_mapped_input(const struct epoch_state *epoch_state, const struct asc_call *call);
