/*
 * Makes the system calls that standard input describes, one on each line, and prints each result.
 * An argument is a number, or a letter and bytes in hexadecimal: `b` for a pointer to those bytes,
 * `m` for a message to that address, and `v` for an argv. `thread` starts an idle thread.
 */
#include <sys/epoll.h>
#include <sys/socket.h>

static char *unhex(const char *text, size_t *size) {
    char *bytes = calloc((*size = strlen(text) / 2) + 1, 1);
    for (size_t i = 0; i < *size; i++)
        sscanf(text + 2 * i, "%2hhx", bytes + i);
    return bytes;
}

static long argument(const char *word) {
    static struct iovec data = {"data", 4};
    static struct mmsghdr messages[2];
    static char *vector[64];
    size_t size;
    char *bytes = unhex(word + 1, &size);
    switch (word[0]) {
    case 'b':
        return (long)bytes;
    case 'm':
        messages[0].msg_hdr = messages[1].msg_hdr = (struct msghdr){bytes, size, &data, 1};
        return (long)messages;
    case 'v':
        memset(vector, 0, sizeof vector);
        for (size_t at = 0, count = 0; at < size; at += strlen(bytes + at) + 1)
            vector[count++] = bytes + at;
        return (long)vector;
    }
    return strtol(word, NULL, 10);
}

/* Any wake-up would be the tracer's doing. */
static void *stay_idle(void *queue) {
    CHECK(epoll_wait((long)queue, &(struct epoll_event){0}, 1, -1) == 12345);
}

int main(void) {
    setvbuf(stdin, NULL, _IONBF, 0);
    for (char *line = NULL; getline(&line, &(size_t){0}, stdin) > 0; line = NULL) {
        long a[7] = {0}, count = 0;
        if (strcmp(line, "thread\n") == 0) {
            pthread_create(&(pthread_t){0}, NULL, stay_idle, (void *)(long)epoll_create1(0));
            SAY("0");
            continue;
        }
        for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n"))
            a[count++] = argument(word);
        long result = syscall(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
        dprintf(1, "%ld\n", result < 0 ? -(long)errno : result);
    }
}
