/*
 * A harmless patch, modelled on listing 1 of the Tachyon paper. The new version opens another file,
 * adds an fstat, and allocates less memory.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK 4096

int main(void) {
#ifdef PATCHED
    int file = open("fileB", O_RDWR);
    struct stat status;
    fstat(file, &status);
#else
    int file = open("fileA", O_RDONLY);
    char *volatile storage = calloc(1, 1 << 20);
    storage[0] = 1;
#endif
    char *incoming = malloc(CHUNK);
    ssize_t size = read(file, incoming, CHUNK);
    return size < 0 || write(STDOUT_FILENO, incoming, (size_t)size) < 0;
}
