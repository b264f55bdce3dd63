/*
 * Reads and writes under a `resize` rule. They are taken out of the order of calls, and only the
 * bytes of each descriptor count, however the two sides cut them up.
 */
#pragma once

#include "features/replay/follower.h"

/* The answer for the second's call, or NULL if it has to wait for more of the live side's. */
const struct record *streams_answer(const struct meeting *meeting, bool is_more_coming);
/* A live call of this kind has returned. */
void streams_take(const struct meeting *meeting);
/* Both sides must have written the same by now. -1 stands for all its descriptors. */
void streams_close(uint64_t process, int64_t fd);
void streams_forget(uint64_t process);
