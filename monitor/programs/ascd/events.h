/* Copies events from the kernel's ring to the store's log, and to stderr for the journal. */
#pragma once

#include "daemon.h"

struct ring_buffer *events_open(const struct daemon *daemon);
/*
 * Takes a bounded number of events, so that a flood holds up no admission, and logs how many were
 * lost.
 */
void events_drain(const struct daemon *daemon, struct ring_buffer *ring);
