/* The tracer's part in protected variables: it explains alarms, and holds sensitive calls. */
#pragma once

#include "tracer/feature.h"

extern const struct feature variables_feature;
