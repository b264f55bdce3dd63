/*
 * Handles reads and writes under a `resize` rule. Their order among the calls doesn't count. Only
 * each descriptor's bytes do, however the two programs divide them into calls.
 */
#pragma once

#include "features/replay/replay_session.h"

/*
 * Returns the RETURN record for the second program's call, or NULL if it must wait for more live
 * calls. `is_more_coming` says that the next live call is under such a rule too.
 */
const struct record *streams_answer(const struct rendezvous *rendezvous, bool is_more_coming);
/* Adds the bytes of a live call that has returned. `own` is its RETURN record. */
void streams_take(const struct rendezvous *rendezvous);
/*
 * Reports a deviation unless both programs have written the same bytes. An `fd` of -1 stands for
 * all descriptors of the process.
 */
void streams_close(uint64_t process, int64_t fd);
/* Drops a process's streams without comparing them. */
void streams_forget(uint64_t process);
