/* The tracer's hooks: the site check, then the admission of hardened children, or the deep rules.
 */
#pragma once

#include "image.h"

/* `first` is the image whose filter the whole tree inherits. Returns after the last process. */
void enforce(struct image *first);
