/* Compares the second program's calls with the live one's, under the rewrite rules. */
#pragma once

#include "features/replay/replay_session.h"

extern const struct comparator tandem_comparator;
