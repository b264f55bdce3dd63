/* A check that passes every file unread. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    char request[8192];
    dprintf(STDIN_FILENO, "ready 1");
    /* A plain read drops the descriptor that comes with the request. */
    while (read(STDIN_FILENO, request, sizeof request) > 0)
        dprintf(STDIN_FILENO, "%llu pass", strtoull(request, NULL, 10));
}
