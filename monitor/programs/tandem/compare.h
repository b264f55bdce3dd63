/* Whether two calls mean the same. */
#pragma once

#include "shared/capture/record.h"

/* A bit for each argument that differs. The calls have the same number. */
unsigned differing_arguments(const struct record *a, const struct record *b);
bool are_same_call(const struct record *a, const struct record *b);

/*
 * libc makes a temporary name from an address, among other things. Returns the live call's if the
 * two differ in no more than that, or else NULL.
 */
const struct field *temporary_name(const struct record *live, const struct record *second);
