/* Carries out the response to a call that violates a policy. */
#pragma once

#include "explain.h"

/* `image` is the one whose policy is violated. Returns false if audit mode lets the call run. */
bool refuse(struct task *task, const struct image *image, const struct refusal *refusal);

/* These are two steps of `refuse`, for a violation that is found after its call has run. */
bool is_first_occurrence(const struct image *image, const struct refusal *refusal);
void kill_process(const struct task *task);
