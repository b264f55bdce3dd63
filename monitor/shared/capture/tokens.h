/*
 * A token is a word that the kernel keeps for a program and hands back later, such as epoll's user
 * data. It is often an address, so a replayed program must get its own token in the place of the
 * recorded one.
 */
#pragma once

#include "record.h"

struct tokens {
    void *pairs; /* This tsearch tree holds only the tokens that differ. */
};

/* Pairs up the tokens of a recorded call and of the replayed call that matches it. */
void tokens_learn(struct tokens *tokens, const struct record *recorded, const struct record *own);
/* Returns the replayed program's token. An unknown token stays as it is. */
uint64_t tokens_translate(const struct tokens *tokens, uint64_t recorded);
/* Overwrites `to` without freeing it. */
void tokens_copy(struct tokens *to, const struct tokens *from);
void tokens_free(struct tokens *tokens);
