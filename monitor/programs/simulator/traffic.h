/* Counts the transfers between one level of memory and the next. */
#pragma once

#include <stdint.h>

struct traffic {
    uint64_t misses;
    uint64_t write_backs;
};
