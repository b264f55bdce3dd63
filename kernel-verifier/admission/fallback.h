/*
 * Implements `on_stale: numbers-only`. A program whose sites can't be found may make the same calls
 * as before, from anywhere in its code and with any arguments.
 */
#pragma once

#include "layout.h"

/*
 * Marks the layout as numbers-only. `cause` is the library that has changed, or the program if it
 * has no seal.
 */
void asc_fallback_begin(struct asc_layout *layout, const char *cause);
/*
 * Replaces the grants with ranges of code, if the layout is numbers-only. Call it after all
 * mappings have been placed.
 */
void asc_fallback_complete(struct asc_layout *layout);
/*
 * Adds one site of a library that was loaded later. Its whole range would stay allowed after
 * dlclose, for whatever is mapped there next.
 */
void asc_fallback_add_site(struct asc_layout *layout, uint64_t site);

/* Would the ancestor's filter let some of this layout's calls through by their numbers alone? */
bool asc_fallback_covers(const struct asc_layout *ancestor, const struct asc_layout *layout);
