/* Words that the kernel keeps for a program, as epoll does: the recorded run's, and the follower's.
 */
#pragma once

#include "record.h"

struct tokens {
    void *pairs; /* a tree, of those that differ */
};

/* From two calls that mean the same. */
void tokens_learn(struct tokens *tokens, const struct record *recorded, const struct record *own);
uint64_t tokens_translate(const struct tokens *tokens, uint64_t recorded);
void tokens_copy(struct tokens *to, const struct tokens *from);
void tokens_free(struct tokens *tokens);
