/* A harmless patch: it copies its input in smaller pieces. */
#include <unistd.h>

#ifdef PATCHED
#define CHUNK 1024
#else
#define CHUNK 4096
#endif

int main(void) {
    char chunk[CHUNK];
    for (ssize_t size; (size = read(STDIN_FILENO, chunk, sizeof chunk)) > 0;)
        if (write(STDOUT_FILENO, chunk, (size_t)size) != size)
            return 1;
}
