/*
 * Matches path patterns. One star matches any part of one name. Two stars, as a whole name, match
 * any number of names, even none. A backslash makes the next byte literal.
 */
#pragma once

#include "base.h"

/* A match takes one loop, of at most this many steps. A pattern that needs more doesn't match. */
#define ASC_MATCH_STEPS (1u << 20)

/* No pattern matches a null path. */
bool asc_pattern_matches(const char *pattern, const char *path);
