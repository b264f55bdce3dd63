/* The encrypted pages in a program's file. Addresses are those in the file, before relocation. */
#pragma once

#include "base/elf_file.h"

struct ciphertext {
    struct elf_file program;
    struct asc_encryption record;
    struct asc_piece *pieces;
    struct asc_run *runs;
    uint64_t start, size; /* from the start of the first run to the end of the last */
};

#define FOR_EACH_RUN(run, text)                                                                    \
    for (const struct asc_run *run = (text)->runs; run < (text)->runs + (text)->record.run_count;  \
         run++)

/*
 * `text->program` must be open, with its table's size set. On success, every run lies within
 * `start` and `size`.
 */
bool ciphertext_load(struct ciphertext *text, struct failure *failure);

/* Gives the original program's page at `address`. On failure, `page` must not be used. */
bool ciphertext_decrypt(const struct ciphertext *text, const uint8_t key[ASC_KEY_SIZE],
                        uint64_t address, uint8_t page[ASC_PAGE_SIZE], struct failure *failure);
