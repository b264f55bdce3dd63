/* Enforces `signals: own` where Landlock doesn't: before Linux 6.12, and in audit mode. */
#pragma once

#include "tracer/feature.h"

extern const struct feature signals_feature;
