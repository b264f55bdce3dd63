/* What a program with checks needs before it is admitted. Both do nothing for other programs. */
#pragma once

#include "shared/undo/home.h"
#include "verify/image.h"

/* For the program that has spawned the tracer. `traces` is a descriptor of its own, or -1. */
bool checks_start_first(struct image *image, int process, int traces, struct failure *failure);
bool checks_start_later(struct image *image, const struct image *ancestor, int process,
                        struct failure *failure);

/* The whole tree has one. */
const struct home *checks_home(void);
