/*
 * Adds to the script what the kernel has put into the program's memory, and says which of that is
 * input from a file or a socket.
 */
#pragma once

#include "epoch_state.h"

/*
 * Adds the latest call's outputs. That includes the few calls whose outputs have no types in
 * syscalls.txt.
 */
void note_received(struct epoch_state *epoch_state, int64_t result);
/* Adds the new memory of an mmap or mremap that has run between two epochs. */
void note_mapped(struct epoch_state *epoch_state, uint64_t address);
/* Returns how many bytes of a file the call would map. The loader's mappings count as zero. */
uint64_t size_of_mapped_input(const struct epoch_state *epoch_state, const struct asc_call *call);
