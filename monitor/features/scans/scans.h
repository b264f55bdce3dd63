/* This feature scans files while the program speculates. See docs/internals/scanning.md. */
#pragma once

#include "tracer/feature.h"

extern const struct feature scans_feature;
