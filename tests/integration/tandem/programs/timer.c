/* Takes a fast timer's signals at any point, with and without SA_RESTART. */
#include "shifted.h"

int main() {
    long calls = 0, interrupted = 0;
    int ends[2];
    char c;
    ON(SIGALRM, 0), EVERY(700), pipe(ends);
    while (seen < 60) {
        for (volatile int i = 0; i < 20000; i++) {
        }
        calls++, getppid();
        interrupted += usleep(300) < 0;
    }
    CHECK(read(ends[0], &c, 1) < 0 && errno == EINTR);
    ON(SIGALRM, SA_RESTART);
    if (!fork())
        usleep(20000), write(ends[1], "x", 1), _exit(0);
    CHECK(read(ends[0], &c, 1) == 1);
    printf("%ld %ld %d\n", calls, interrupted, seen);
}
