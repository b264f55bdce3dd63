/* The encrypted pages in a program's file. Addresses are the file's own, before relocation. */
#pragma once

#include "base/elf_file.h"

struct ciphertext {
    struct elf_file program;
    struct asc_encryption record;
    struct asc_piece *pieces;
    struct asc_run *runs;
    uint64_t start, size; /* from the first run to the end of the last */
};

#define FOR_EACH_RUN(run, text)                                                                    \
    for (const struct asc_run *run = (text)->runs; run < (text)->runs + (text)->record.run_count;  \
         run++)

/* `program` must be open, with its table's size. Afterwards each run lies within the bounds. */
bool ciphertext_load(struct ciphertext *text, struct failure *failure);

/* What the original has in the page at `address`. On failure, `page` must not be used. */
bool ciphertext_decrypt(const struct ciphertext *text, const uint8_t key[ASC_KEY_SIZE],
                        uint64_t address, uint8_t page[ASC_PAGE_SIZE], struct failure *failure);
