/* This feature enforces path, address, caller and state rules on a program and its descendants. */
#pragma once

#include "tracer/feature.h"

extern const struct feature rules_feature;
