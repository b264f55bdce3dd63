/* Keeps the waiting jobs in a ring, under a mutex. */
#include "queue.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct job job;
    int file;
} places[QUEUE_LENGTH];
static size_t first;
static _Atomic size_t length;

bool queue_put(const struct job *job, int file) {
    pthread_mutex_lock(&lock);
    size_t at = (first + length) % QUEUE_LENGTH;
    bool has_room = length < QUEUE_LENGTH;
    if (has_room) {
        places[at].job = *job;
        places[at].file = file;
        length++;
    }
    pthread_mutex_unlock(&lock);
    return has_room;
}

int queue_take(struct job *job) {
    if (queue_is_empty())
        return -1;
    pthread_mutex_lock(&lock);
    int file = -1;
    if (length) {
        file = places[first].file;
        *job = places[first].job;
        first = (first + 1) % QUEUE_LENGTH;
        length--;
    }
    pthread_mutex_unlock(&lock);
    return file;
}

bool queue_is_empty(void) {
    return length == 0;
}
