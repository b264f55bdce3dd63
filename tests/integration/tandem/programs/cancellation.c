/* One thread cancels another, after the leader has ended. */
#include "shifted.h"

void *sleeper(void *_) {
    pause();
}

void *last(void *t) {
    CHECK(!pthread_cancel((pthread_t)t) && !pthread_join((pthread_t)t, 0));
    SAY("last");
}

int main() {
    pthread_t a, b;
    pthread_create(&a, 0, sleeper, 0);
    pthread_create(&b, 0, last, (void *)a);
    pthread_exit(0);
}
