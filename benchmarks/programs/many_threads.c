/* Starts COUNT threads that are all alive at once, and that each read or write one file. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STACK_SIZE (64 << 10)

static pthread_barrier_t barrier;
static bool writes;

static void *use_a_file(void *number) {
    char name[32], byte = 'x';
    snprintf(name, sizeof name, "%ld", (long)number);
    pthread_barrier_wait(&barrier);
    int file = open(name, writes ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0644);
    if ((writes ? write(file, &byte, 1) : read(file, &byte, 1)) != 1 || close(file) < 0)
        exit(EXIT_FAILURE);
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 3)
        return EXIT_FAILURE;
    long total = atol(arguments[1]);
    writes = strcmp(arguments[2], "write") == 0;
    pthread_t *threads = calloc(total, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&barrier, NULL, total);
    for (long i = 0; i < total; i++)
        if (pthread_create(&threads[i], &attributes, use_a_file, (void *)i))
            return EXIT_FAILURE;
    for (long i = 0; i < total; i++)
        pthread_join(threads[i], NULL);
}
