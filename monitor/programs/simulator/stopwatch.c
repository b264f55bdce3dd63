/* Times a piece of work, and takes the median so that interruptions don't count. */
#include "stopwatch.h"

#include "base/common.h"

#define ROUNDS 31

static int ascending(const void *left, const void *right) {
    uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

double time_per_step(void (*work)(unsigned steps), unsigned steps) {
    uint64_t rounds[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        uint64_t start = monotonic_nanoseconds();
        work(steps);
        rounds[i] = monotonic_nanoseconds() - start;
    }
    qsort(rounds, ROUNDS, sizeof *rounds, ascending);
    return (double)rounds[ROUNDS / 2] / steps;
}
