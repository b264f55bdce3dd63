/* A length from the input reads past a greeting into a password. -DPATCHED limits it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static struct { char greeting[8], password[56]; } memory = {"hello\n", "correct horse"};
    size_t length = count > 1 ? (size_t)atoi(arguments[1]) % sizeof memory : 0;
#ifdef PATCHED
    length = strnlen(memory.greeting, length);
#endif
    return write(STDOUT_FILENO, &memory, length) < 0;
}
