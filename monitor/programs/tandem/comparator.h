/* Compares the second program's calls with the live one's, under the rewrite rules. */
#pragma once

#include "replay/follower.h"

extern const struct referee tandem_referee;
