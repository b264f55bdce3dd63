/* Epoch replay, as a feature of the tracer. docs/internals/epochs.md has the design. */
#pragma once

#include "tracer/feature.h"

extern const struct feature epochs_feature;
