/* Spins, without a system call, until another thread sets a flag. */
#include "shifted.h"

void *work(void *_) {
    usleep(1000);
    seen = 1;
    return 0;
}

int main() {
    pthread_t t;
    pthread_create(&t, 0, work, 0);
    while (!seen) {
    }
    SAY("done");
}
