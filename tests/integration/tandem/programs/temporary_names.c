/* Makes temporary files, whose names libc derives partly from addresses. */
#include "shifted.h"

int main() {
    char file[] = "fileXXXXXX", directory[] = "directoryXXXXXX";
    pthread_attr_t stack;
    mkstemp(file), mkdtemp(directory), printf("%s %s\n", file, directory);
    for (int i = 0; i < 200; i++) {
        char other[] = "XXXXXX";
        close(mkstemp(other)), unlink(other);
    }
    CHECK(unlink(file) == 0 && rmdir(directory) == 0 &&
          pthread_getattr_np(pthread_self(), &stack) == 0);
}
