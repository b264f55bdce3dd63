/* Takes a call that its site allows from its stop to the rules' verdict. */
#pragma once

#include "tracer/feature.h"

enum next_step rules_decide(struct task *task, const struct asc_call *call);
