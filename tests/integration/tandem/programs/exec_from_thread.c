/* Executes a program from a thread that is not the leader. */
#include "shifted.h"

void *work(void *_) {
    execlp("echo", "echo", "done", NULL);
}

int main() {
    pthread_t t;
    pthread_create(&t, 0, work, 0);
    pause();
}
