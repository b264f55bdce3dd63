/*
 * The memory file with the decrypted pages, which a program and all its forks map over their
 * ciphertext. A fork doesn't inherit memory locks, so the decryption helper keeps the pages out of
 * swap.
 */
#pragma once

#include "ciphertext.h"

struct secrets {
    uint8_t page[ASC_PAGE_SIZE];
    uint8_t key[ASC_KEY_SIZE];
};

struct plaintext {
    struct ciphertext source;
    struct secrets *secrets; /* locked in memory */
    int file;
    uint8_t *view;         /* the helper's own mapping of the file */
    int copier;            /* under a page limit: a userfaultfd for the view */
    bool locks_one_by_one; /* the limit on locked memory is too low for the whole view */
};

bool plaintext_lock_secrets(struct plaintext *plain, struct failure *failure);
/* Decrypts every page, or under a page limit, those that must be present from the start. */
bool plaintext_fill(struct plaintext *plain, struct failure *failure);

/* These two add and evict pages under a page limit. No thread ever sees half a page. */
bool plaintext_add(struct plaintext *plain, uint64_t address, struct failure *failure);
bool plaintext_remove(struct plaintext *plain, uint64_t address, uint64_t size,
                      struct failure *failure);
