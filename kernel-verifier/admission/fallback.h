/* `on_stale: numbers-only`: what is left of a policy whose sites can't be found. */
#pragma once

#include "layout.h"

/* `cause` is the library that has changed, or the program if it has no seal. */
void asc_fallback_begin(struct asc_layout *layout, const char *cause);
/* Gives the layout its code in the place of its sites, once all of that has been placed. */
void asc_fallback_complete(struct asc_layout *layout);
/*
 * Adds one site of a library that was loaded later. Its whole range would stay allowed after
 * dlclose, for whatever is mapped there next.
 */
void asc_fallback_add_site(struct asc_layout *layout, uint64_t site);

/* Would the ancestor's filter let some of this layout's calls through by their numbers alone? */
bool asc_fallback_covers(const struct asc_layout *ancestor, const struct asc_layout *layout);
