/*
 * The tracer's part in paging. It starts a decryption helper for each encrypted child, and
 * registers each new address space with its pager. A fork doesn't inherit the userfaultfd
 * registration, so it would otherwise read absent pages as zeros.
 */
#pragma once

#include "tracer/feature.h"

extern const struct feature paging_feature;
