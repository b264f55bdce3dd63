/* Compares the second program's calls with the live one's, under the rewrite rules. */
#pragma once

#include "features/replay/follower.h"

extern const struct referee tandem_referee;
