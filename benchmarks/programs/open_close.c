/*
 * Prints the microseconds that it takes to open and close a file: the best of several batches.
 *
 *   -c DIRECTORY  changes to this directory first
 *   -d DIRECTORY  opens the file from a descriptor of this directory
 *   -m            expects the file to be missing
 *   -t            has a second thread, which sleeps
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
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

static void *sleep_for_ever(void *unused) {
    pause();
    return unused;
}

static int fail(void) {
    perror("open_close [-c DIRECTORY] [-d DIRECTORY] [-m] [-t] FILE");
    return 1;
}

int main(int count, char **arguments) {
    /* Without a file, the process only keeps its rules loaded until its input ends. */
    if (count == 1)
        return getchar() != EOF;
    int directory = AT_FDCWD;
    bool is_missing = false;
    for (int option; (option = getopt(count, arguments, "c:d:mt")) != -1;) {
        is_missing |= option == 'm';
        if (option == '?' || (option == 'c' && chdir(optarg) < 0) ||
            (option == 'd' && (directory = open(optarg, O_RDONLY)) < 0) ||
            (option == 't' && pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, NULL)))
            return fail();
    }

    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = microseconds();
        for (int i = 0; i < CALLS; i++) {
            int fd = openat(directory, arguments[count - 1], O_RDONLY);
            if (is_missing ? fd >= 0 || errno != ENOENT : close(fd) < 0)
                return fail();
        }
        double each = (microseconds() - start) / CALLS;
        best = each < best ? each : best;
    }
    printf("%f\n", best);
}
