/* The tracer's hook that applies site policies, and admits hardened children. */
#pragma once

#include "tasks.h"

/* `first` is the image whose filter the whole tree inherits. */
void enforce_begin(const struct image *first);
void enforce_call(struct task *task);
