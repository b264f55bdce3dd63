/* Decides by the rules on a call that has passed the site check. */
#pragma once

#include "tracer/feature.h"

enum next_step rules_decide(struct task *task, const struct asc_call *call);
