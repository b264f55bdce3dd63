/* Runs threads whose output depends on their schedule. */
#include "shifted.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
volatile long sum;

void *work(void *n) {
    for (int i = 0; i < 200; i++) {
        pthread_mutex_lock(&lock);
        sched_yield();
        printf("%ld", (long)n);
        pthread_mutex_unlock(&lock);
        for (int j = 0; j < 1000; j++)
            sum = sum * 3 + (long)n;
    }
    return (void *)(long)gettid();
}

int main() {
    pthread_t t[6];
    void *id;
    for (long i = 0; i < 6; i++)
        pthread_create(&t[i], 0, work, (void *)i);
    for (int i = 0; i < 6; i++)
        pthread_join(t[i], &id), printf(" %p", id);
    printf(" %ld\n", sum);
}
