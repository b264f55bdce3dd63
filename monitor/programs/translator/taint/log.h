/*
 * A clone's taint log. Epochs must change the shared map in order, so a clone logs its changes
 * until its turn, which comes when all earlier epochs have been merged into the map.
 */
#pragma once

#include "map.h"

/* Translated code appends at log_end, and goes at most LOG_SLACK records past log_limit. */
#define LOG_SLACK 1024
extern struct record *log_end, *const log_limit;

void log_record(struct record record);
void log_bulk(const struct bulk *bulk);
void log_close_segment(void);
/* Waits for this clone's turn, and then merges the whole log into the map. */
void log_merge(void);
