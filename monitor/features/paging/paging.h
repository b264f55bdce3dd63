/*
 * The tracer's part: it starts a decryption helper for an encrypted child, and shows each new
 * address space to its pager. A fork's faults go nowhere by themselves, and it would read absent
 * pages as zeros.
 */
#pragma once

#include "tracer/feature.h"

extern const struct feature paging_feature;
