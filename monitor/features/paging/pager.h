/* Decrypts code pages as a program and its forks touch them. */
#pragma once

#include "plaintext.h"

/*
 * The tracer sends one of these for each address space: with its userfaultfd at its start, and
 * without at its end. The first is answered by a struct failure, which is empty if all is well.
 * A pager that can't go on sends one more.
 */
struct space_notice {
    uint64_t space;
};

/* Returns an exit status once ASC_CHANNEL_FD has been closed. */
int pager_serve(struct plaintext *plain, uint64_t bias);
