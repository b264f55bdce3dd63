/* `on_stale: numbers-only`: what is left of a policy whose sites can't be found. */
#pragma once

#include "image.h"

/* `object` is the library that has changed, or the program if it has no seal. */
void fallback_begin(struct image *image, const char *object);
/* Takes the image's sites away, once all of its code has been placed. */
void fallback_complete(struct image *image);

/* Would the ancestor's filter let some of this image's calls through by their numbers alone? */
bool fallback_covers(const struct image *ancestor, const struct image *image);

/* Does nothing for an image that has its sites. */
void fallback_log(const struct image *image, int pid);
