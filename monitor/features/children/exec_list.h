/* This feature checks each exec against `children`, unless an `exec` rule does that. */
#pragma once

#include "tracer/feature.h"

extern const struct feature exec_list_feature;
