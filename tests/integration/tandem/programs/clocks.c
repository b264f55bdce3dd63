/* Prints clocks, ids and random bytes, which differ in each run. */
#include "shifted.h"

int main() {
    struct timespec t;
    unsigned cpu;
    clock_gettime(CLOCK_REALTIME, &t);
    printf("%ld %llu %llu %d %d %d %lx\n", t.tv_nsec, __rdtsc(), __rdtscp(&cpu), sched_getcpu(),
           getpid(), gettid(), *(long *)getauxval(AT_RANDOM));
}
