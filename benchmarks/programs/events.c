/* Prints the nanoseconds that one load, store or getppid takes, on average over many. */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 2000000

volatile long variable;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments) {
    const char *kind = count > 1 ? arguments[1] : "";
    double start = now();
    if (strcmp(kind, "load") == 0)
        for (long i = 0; i < ROUNDS; i++)
            (void)variable;
    else if (strcmp(kind, "store") == 0)
        for (long i = 0; i < ROUNDS; i++)
            variable = i;
    else
        for (long i = 0; i < ROUNDS; i++)
            getppid();
    /* write is a sensitive call, so the time includes checking every event. */
    printf("%f\n", write(-1, "", 0) < 0 ? (now() - start) / ROUNDS : 0);
}
