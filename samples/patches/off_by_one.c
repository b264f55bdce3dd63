/* The NUL of a request that fills its buffer clears a flag. -DPATCHED leaves room for the NUL. */
#include <stdio.h>
#include <string.h>

#ifdef PATCHED
#define ROOM_FOR_NUL 1
#else
#define ROOM_FOR_NUL 0
#endif

int main(int count, char **arguments) {
    static struct { char request[8], is_restricted; } session = {.is_restricted = 1};
    const char *request = count > 1 ? arguments[1] : "";
    size_t length = strnlen(request, sizeof session.request - ROOM_FOR_NUL);
    char *end = memcpy(&session, request, length);
    end[length] = '\0';
    puts(session.is_restricted ? "the public page" : "every page");
}
