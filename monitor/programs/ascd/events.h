/* Copies events from the kernel's ring to the store's log, and to stderr for the journal. */
#pragma once

#include "daemon.h"

/* Opens the ring of each LSM. Returns a descriptor that is readable while one has events, or -1. */
int events_open(struct daemon *daemon);
/*
 * Takes a bounded number of events from each ring, so that a flood holds up no admission, and logs
 * how many were lost.
 */
void events_drain(const struct daemon *daemon);
/* Takes the last events of an LSM that has no more processes, and closes its ring. */
void events_close(const struct daemon *daemon, int ready, const struct kernel *kernel);
