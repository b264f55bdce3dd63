/* The pager decrypts code pages when a program or one of its forks touches them. */
#pragma once

#include "plaintext.h"

/*
 * The tracer sends two notices for each address space: one with its userfaultfd when it starts, and
 * one without when it ends. The pager answers the first with a struct failure, which is empty on
 * success. A pager that can't go on sends one more struct failure.
 */
struct space_notice {
    uint64_t space;
};

/* Returns an exit status once ASC_CHANNEL_FD has been closed. */
int pager_serve(struct plaintext *plain, uint64_t bias);
