/* The tracer's hooks: the admission of hardened children, the site check, checks and deep rules. */
#pragma once

#include "tracer.h"

/* `first` is the image whose filter the whole tree inherits. */
const struct tracer_hooks *enforce_hooks(struct image *first);

/* For hooks that build on those: all that `called` does, or only the site check. */
enum next_step enforce_call(struct task *task, const struct asc_call *call, uint32_t filter_data);
/* False if the call has been answered. */
bool enforce_site(struct task *task, const struct asc_call *call, uint32_t filter_data);
