/* Maps a file twice, and has a child store to the shared mapping. */
#include "shifted.h"

int main() {
    int file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
    dprintf(file, "%d", getpid()), ftruncate(file, 3 * 4096);
    char *seen = mmap(0, 9 * 4096, PROT_READ, MAP_PRIVATE, file, 0);
    char *shared = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (!fork())
        strcpy(shared + 4096, "from the child"), _exit(0);
    wait(0), printf("%s %s\n", seen, shared + 4096);
    msync(shared, 4096, MS_SYNC), munmap(shared + 4096, 4096);
}
