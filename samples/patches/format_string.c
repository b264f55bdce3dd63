/* A message is logged as a format. -DPATCHED logs it as text. */
#include <stdio.h>

int main(int count, char **arguments) {
    const char *message = count > 1 ? arguments[1] : "";
#ifdef PATCHED
    printf("%s", message);
#else
    printf(message, "the session's key");
#endif
    putchar('\n');
}
