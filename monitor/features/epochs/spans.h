/* Finds the pages that a clone's digests cover: all that the program can have written. */
#pragma once

#include "core/base.h"

/* Writes the ranges into the clone's SPANS_AREA. Returns their number, or -1. */
int64_t give_spans(int tid);
