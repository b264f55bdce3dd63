/* The tracer's hooks: the admission of hardened children, the site check, checks and deep rules. */
#pragma once

#include "image.h"

/* `first` is the image whose filter the whole tree inherits. Returns after the last process. */
void enforce(struct image *first);
