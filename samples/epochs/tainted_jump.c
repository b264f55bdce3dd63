/*
 * A greeter with two deliberate faults: a long name overflows into a return address, or into a
 * function pointer. Build it with -no-pie -fno-stack-protector.
 *
 *     tainted_jump stack|pointer [ROUNDS] < NAME    works for a while, and greets NAME
 *     tainted_jump --exploit                        prints a name that gets an attacker in
 *
 * The attack makes no call that the program's own code doesn't. See tainted_jump.yaml.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "busy.h"

static char input[128];
static size_t input_size;

static void let_in(void) {
    close(creat("loot", 0600));
    _exit(write(STDOUT_FILENO, "welcome, administrator\n", 23) < 0);
}

static void say_hello(void) {
    printf("hello, %.16s\n", input);
}

__attribute__((noipa)) static void take_name(char *name) {
    memcpy(name, input, input_size); /* the fault */
}

__attribute__((noipa)) static void greet_by_stack(void) {
    char name[16];
    take_name(name);
    say_hello();
    __asm__ volatile(""); /* This prevents a tail call, so the function itself returns. */
}

__attribute__((noipa)) static void greet_by_pointer(void) {
    static struct {
        char name[16];
        void (*greet)(void);
        char remarks[sizeof input];
    } visitor = {.greet = say_hello};
    take_name(visitor.name);
    visitor.greet();
}

int main(int count, char **arguments) {
    if (count < 2) {
        fputs("usage: tainted_jump stack|pointer [ROUNDS] | --exploit\n", stderr);
        return 2;
    }
    if (strcmp(arguments[1], "--exploit") == 0) {
        void (*payload[])(void) = {let_in, let_in, let_in, let_in, let_in, let_in};
        return fwrite(payload, sizeof payload, 1, stdout) != 1;
    }
    input_size = fread(input, 1, sizeof input, stdin);
    keep_busy(count > 2 ? atoi(arguments[2]) : 0);
    (strcmp(arguments[1], "stack") == 0 ? greet_by_stack : greet_by_pointer)();
    return 0;
}
