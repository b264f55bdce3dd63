/* What one level of memory asks of the next. */
#pragma once

#include <stdint.h>

struct traffic {
    uint64_t misses;
    uint64_t write_backs;
};
