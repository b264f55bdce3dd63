/* An index from the input may lie past its table. -DPATCHED checks it. */
#include <stdio.h>
#include <stdlib.h>

#define CODECS 2

int main(int count, char **arguments) {
    static const char *const names[] = {"pcm", "flac", [CODECS] = "the licence key"};
    unsigned index = count > 1 ? (unsigned)atoi(arguments[1]) : 0;
#ifdef PATCHED
    index = index < CODECS ? index : 0;
#endif
    printf("playing with %s\n", names[index]);
}
