/* This feature checks each exec against the list of `children`. */
#pragma once

#include "tracer/feature.h"

extern const struct feature exec_list_feature;
