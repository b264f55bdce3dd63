/* For protected variables, this feature explains alarms and makes sensitive calls wait. */
#pragma once

#include "tracer/feature.h"

extern const struct feature variables_feature;
