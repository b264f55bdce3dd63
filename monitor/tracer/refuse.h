/* What becomes of a call that violates a policy. */
#pragma once

#include "explain.h"

/* `image` is the one whose policy that is. Returns false if audit mode lets the call run. */
bool refuse(struct task *task, const struct image *image, const struct refusal *refusal);

/* Parts of that, for a refusal that comes after its call. */
bool is_first_occurrence(const struct image *image, const struct refusal *refusal);
void kill_process(const struct task *task);
