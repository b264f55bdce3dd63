/* Records in memory that a recorder and a follower share. The recorder waits while it is full. */
#pragma once

#include "channel.h"

/* Before the two are forked. */
bool ring_create(void);
const struct sink *ring_sink(void);
const struct source *ring_source(void);
/* The follower has gone. */
void ring_close(void);
