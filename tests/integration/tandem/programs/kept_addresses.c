/* Gives the kernel addresses that come back through epoll, a timer and a queued signal. */
#include "shifted.h"

void take(int signal, siginfo_t *information, void *_) {
    puts(information->si_value.sival_ptr);
}

int main() {
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event;
    timer_t timer;
    pipe(ends), epoll_ctl(poller, EPOLL_CTL_ADD, ends[1],
                          &(struct epoll_event){EPOLLOUT, {strdup("ready")}});
    epoll_wait(poller, &event, 1, -1), puts(event.data.ptr);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = take, .sa_flags = SA_SIGINFO}, 0);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){{.sival_ptr = strdup("timer")}, SIGUSR1},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000000}, 0), pause();
    sigqueue(getpid(), SIGUSR1, (union sigval){.sival_ptr = strdup("queued")});
}
