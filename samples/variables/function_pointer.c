/*
 * A greeter with a deliberate fault: a long name overflows into a function pointer.
 *
 *     function_pointer NAME        greets NAME
 *     function_pointer --exploit   plays the attacker, and has a shell make the directory `loot`
 *
 * The program uses `system` itself, so its policy can't forbid that. See function_pointer.yaml.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The two variables are defined in assembly, so that they are sure to be adjacent. */
__asm__(".bss\n.balign 16\n"
        ".type name, @object\n.size name, 16\nname: .zero 16\n"
        ".type greet, @object\n.size greet, 8\ngreet: .zero 8\n"
        ".text");
extern __attribute__((visibility("hidden"))) char name[];
extern __attribute__((visibility("hidden"))) int (*greet)(const char *);

static int say_hello(const char *whom) {
    return printf("hello, %.16s\n", whom) < 0;
}

__attribute__((noinline)) static int serve(const void *input, size_t size) {
    memcpy(name, input, size < 24 ? size : 24); /* the fault */
    return greet(name);
}

int main(int count, char **arguments) {
    if (count != 2) {
        system("echo 'usage: function_pointer NAME | --exploit' >&2");
        return 2;
    }
    greet = say_hello;
    if (strcmp(arguments[1], "--exploit") != 0)
        return serve(arguments[1], strlen(arguments[1]) + 1);

    struct {
        char command[16];
        int (*function)(const char *);
    } payload = {"mkdir loot", system};
    return serve(&payload, sizeof payload) != 0;
}
