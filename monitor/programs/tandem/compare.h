/* Decides whether two recorded system calls mean the same. */
#pragma once

#include "shared/capture/record.h"

/*
 * Returns a mask in which bit N is set if argument N differs. The calls must have the same number.
 */
unsigned differing_arguments(const struct record *a, const struct record *b);
bool are_same_call(const struct record *a, const struct record *b);

/*
 * libc derives a temporary file's name partly from an address, so the two programs choose different
 * names. Returns the live call's name if the calls differ only in that way, or else NULL.
 */
const struct field *temporary_name(const struct record *live, const struct record *second);
