/* A clone's log: a segment that is being written, and the summaries that wait for their turn. */
#pragma once

#include "map.h"

/* Translated code appends here, at most LOG_SLACK records past the limit. */
#define LOG_SLACK 1024
extern struct record *log_end, *const log_limit;

void log_record(struct record record);
void log_bulk(const struct bulk *bulk);
void log_close_segment(void);
/* Waits for the earlier epochs. */
void log_merge(void);
