/* Epoch replay as hooks of the tracer. docs/internals/epochs.md has the design. */
#pragma once

#include "tracer/feature.h"

extern const struct feature epochs_feature;
