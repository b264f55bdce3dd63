/*
 * The memory file that a program and all its forks map in the place of their ciphertext. Locks
 * end at a fork, so it is this process that keeps the pages out of swap.
 */
#pragma once

#include "ciphertext.h"

struct secrets {
    uint8_t page[ASC_PAGE_SIZE];
    uint8_t key[ASC_KEY_SIZE];
};

struct plaintext {
    struct ciphertext source;
    struct secrets *secrets; /* locked */
    int file;
    uint8_t *view;
    int copier;            /* under a page limit: a userfaultfd for the view */
    bool locks_one_by_one; /* the limit on locked memory is too low for the whole view */
};

bool plaintext_lock_secrets(struct plaintext *plain, struct failure *failure);
/* Decrypts all that is plain from the start. */
bool plaintext_fill(struct plaintext *plain, struct failure *failure);

/* These two are for a page limit. No thread ever sees half a page. */
bool plaintext_add(struct plaintext *plain, uint64_t address, struct failure *failure);
bool plaintext_remove(struct plaintext *plain, uint64_t address, uint64_t size,
                      struct failure *failure);
