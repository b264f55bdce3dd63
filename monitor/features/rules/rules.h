/* Rules on paths, addresses, callers and state, for hardened programs and their descendants. */
#pragma once

#include "tracer/feature.h"

extern const struct feature rules_feature;
