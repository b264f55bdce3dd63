/*
 * Only openat2 can be told to follow no symlink. For the other calls, no task of the tree may
 * rename or link anything between the check of a path and the call's return.
 */
#pragma once

#include "errand.h"
#include "request.h"

/* Would a path that is resolved now still lead there when its call runs? */
bool names_are_still(void);
/* Could this rename or link mislead a call that is running? */
bool names_are_in_use(const struct request *request);

void names_take(struct errand *errand, const struct request *request, bool needs_still_names);
void names_release(struct errand *errand);
