/* Stands in for what a program does between reading its input and using it. */
#pragma once

#include <unistd.h>

/* A round takes about a millisecond, and ends in a call. */
static inline void keep_busy(int rounds) {
    for (; rounds > 0; rounds--) {
        for (volatile int step = 0; step < 500000; step++)
            ;
        getppid();
    }
}
