/* Places the libraries that a program loads after its admission. */
#pragma once

#include "verify/image.h"

/*
 * Looks at what is mapped at `site` now, which may have been loaded since admission. Returns
 * ASC_ALLOWED if the image is up to date and its grants decide, and otherwise what is wrong.
 */
enum asc_verdict inspect_site(struct image *image, int process, uint64_t site);
