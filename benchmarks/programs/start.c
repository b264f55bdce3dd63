/* Prints the mean milliseconds from spawning `PROGRAM --version` to reaping it. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#define STARTS 50

int main(int count, char **arguments, char **environment) {
    if (count != 2)
        return 2;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0);

    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < STARTS; i++) {
        int child, status;
        char *command[] = {arguments[1], "--version", NULL};
        if (posix_spawn(&child, command[0], &actions, NULL, command, environment) != 0 ||
            waitpid(child, &status, 0) < 0 || status != 0)
            return 1;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n",
           ((end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6) / STARTS);
}
