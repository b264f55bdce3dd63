/* With PATCHED, the same program has its data and its heap at other addresses. */
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <x86intrin.h>
#ifdef PATCHED
char padding[123457] = "x";
__attribute__((constructor)) static void shift_the_heap(void) {
    padding[1] = !malloc(4321);
}
#else
__attribute__((constructor)) static void shift_the_heap(void) {
    void *volatile p = malloc(1);
}
#endif
volatile int seen;
void count(int signal) {
    seen++;
}
#define ON(signal, flags)                                                                          \
    sigaction(signal, &(struct sigaction){.sa_handler = count, .sa_flags = flags}, 0)
#define EVERY(microseconds)                                                                        \
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, 0)
