/* Prints the microseconds that it takes to open and close a file: the best of several batches. */
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 10
#define CALLS 500

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
    /* Without a file, the process only keeps its rules loaded until its input ends. */
    if (count == 1)
        return getchar() != EOF;
    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = microseconds();
        for (int i = 0; i < CALLS; i++)
            if (count != 2 || close(open(arguments[1], O_RDONLY)) < 0) {
                perror("open_close FILE");
                return 1;
            }
        double each = (microseconds() - start) / CALLS;
        best = each < best ? each : best;
    }
    printf("%f\n", best);
}
