/* Starts children with fork, vfork, system and popen, and ends with an fexecve. */
#include "shifted.h"

int main(int count, char **arguments) {
    int status;
    char line[99];
    if (count > 1)
        return puts("again") < 0;
    if (!fork())
        _exit(getpid() % 100);
    wait(&status), dprintf(1, "%d\n", status);
    if (!vfork())
        execl("/proc/self/exe", "self", "again", NULL);
    wait(0);
    CHECK(fchdir(open("/usr/bin", O_RDONLY)) == 0 && system("./id | ./tr a-z A-Z") == 0);
    dprintf(1, "%s", fgets(line, sizeof line, popen("date +%N", "r")));
    int sleeper = fork();
    if (!sleeper)
        for (;;) {
        }
    kill(sleeper, SIGKILL), waitpid(sleeper, &status, 0);
    execl("/no/such/file", "x", NULL);
    fexecve(open("echo", O_RDONLY), (char *[]){"echo", "last", 0}, environ);
}
