/* A channel in shared memory, for tandem execution. The record side waits while it is full. */
#pragma once

#include "channel.h"

/* Call this before the two sides are forked. */
bool ring_create(void);
const struct sink *ring_sink(void);
const struct source *ring_source(void);
/* Tells the record side that the replay side has gone. Later records are dropped. */
void ring_close(void);
