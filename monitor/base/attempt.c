/* Runs an attempt in a child process. */
#include "attempt.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int attempt_in_child(bool (*attempt)(void)) {
    signal(SIGCHLD, SIG_DFL); /* An inherited SIG_IGN would discard the status. */
    int status, child = fork();
    if (child == 0)
        _exit(attempt() ? 0 : errno);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}
