/* The checks as hooks of the tracer. docs/internals/scanning.md has the design. */
#pragma once

#include "tracer/feature.h"

extern const struct feature scans_feature;
