/* Stands in for what a program does between reading its input and using it. */
#pragma once

#include <unistd.h>

/* Each round takes about a millisecond, and ends with a system call. */
static inline void keep_busy(int rounds) {
    for (; rounds > 0; rounds--) {
        /* A chain of multiplications takes three cycles a step on every processor. */
        for (unsigned long step = 0, product = 3; step < 1000000; step++)
            __asm__ volatile("imul %0, %0" : "+r"(product));
        getppid();
    }
}
