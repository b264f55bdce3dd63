/* `on_stale: numbers-only`: what is left of a policy whose sites can't be found. */
#pragma once

#include "image.h"

/* `object` is the library that has changed, or the program if it has no seal. */
void fallback_begin(struct image *image, const char *object);
/* Gives the image its code in the place of its sites, once all of that has been placed. */
void fallback_complete(struct image *image);
/*
 * Adds one site of a library that was loaded later. Its whole range would stay allowed after
 * dlclose, for whatever is mapped there next.
 */
void fallback_add_site(struct image *image, uint64_t site);

/* Would the ancestor's filter let some of this image's calls through by their numbers alone? */
bool fallback_covers(const struct image *ancestor, const struct image *image);

/* Does nothing for an image that has its sites. */
void fallback_log(const struct image *image, int pid);
