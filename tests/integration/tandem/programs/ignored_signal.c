/* Waits while an ignored SIGCHLD arrives, which must not interrupt the wait. */
#include "shifted.h"

int main() {
    if (!fork())
        usleep(10000), _exit(0);
    CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 200) == 0);
    if (!fork())
        usleep(10000), _exit(0);
    CHECK(poll(0, 0, 100) == 0 && usleep(1000) == 0);
}
