/* Takes signals in calls that replace the signal mask while they wait. */
#include "shifted.h"

int main() {
    sigset_t all, none, now;
    sigfillset(&all), sigemptyset(&none);
    ON(SIGALRM, 0), sigprocmask(SIG_SETMASK, &all, 0), EVERY(2000);
    sigsuspend(&none), ppoll(0, 0, 0, &none), pselect(0, 0, 0, 0, 0, &none);
    epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, &none);
    sigprocmask(0, 0, &now);
    CHECK(seen == 4 && sigismember(&now, SIGALRM));
}
