/*
 * A greeter with a deliberate fault: a long name overflows into a function pointer.
 *
 *     stray_call NAME             greets NAME
 *     stray_call --exploit PATH   plays the attacker, and has libc's mkdir create PATH
 *
 * The program never calls mkdir, so its policy has no site for it.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "attacker.h"

struct request {
    char name[256];
    int (*handler)(const char *, unsigned);
};

static int greet(const char *name, unsigned mode) {
    (void)mode;
    return printf("hello, %s\n", name) < 0;
}

static int serve(const void *input, size_t size) {
    static struct request request;
    request.handler = greet;
    memcpy(&request, input, size < sizeof request ? size : sizeof request); /* the fault */
    return request.handler(request.name, 0700) != 0;
}

int main(int count, char **arguments) {
    if (count == 2)
        return serve(arguments[1], strlen(arguments[1]) + 1);
    if (count != 3 || strcmp(arguments[1], "--exploit") != 0) {
        fputs("usage: stray_call NAME | --exploit PATH\n", stderr);
        return 2;
    }

    struct request payload = {.handler = leak_function("mkdir")};
    snprintf(payload.name, sizeof payload.name, "%s", arguments[2]);
    return serve(&payload, sizeof payload);
}
