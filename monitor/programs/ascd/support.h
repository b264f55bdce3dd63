/* Finds out whether this machine can run the LSM, without attaching anything. */
#pragma once

#include "base/common.h"

/* What this user is not allowed to test counts as supported. */
bool check_support(struct failure *failure);
