/* Runs a command, and writes to a file its elapsed time and all its descendants' CPU time. */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) {
    return time.tv_sec + time.tv_usec / 1e6;
}

int main(int count, char **arguments, char **environment) {
    FILE *report = count > 2 ? fopen(arguments[1], "we") : NULL;
    /* The tracer daemonizes, so only a subreaper can count its time. time(1) would miss it. */
    if (!report || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        perror("time_tree REPORT COMMAND...");
        return 2;
    }

    double start = now(), end = start;
    int command, result = 0;
    int error = posix_spawnp(&command, arguments[2], NULL, NULL, arguments + 2, environment);
    if (error) {
        fprintf(stderr, "%s: %s\n", arguments[2], strerror(error));
        return 127;
    }
    for (int child, status; (child = waitpid(-1, &status, __WALL)) > 0;)
        if (child == command) {
            end = now();
            result = status;
        }

    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    fprintf(report, "%f %f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), end - start);
    return WIFEXITED(result) ? WEXITSTATUS(result) : 128 + WTERMSIG(result);
}
