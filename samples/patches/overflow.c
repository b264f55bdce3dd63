/* A name that is too long runs over into the role. -DPATCHED refuses it. */
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    static struct { char name[16], role[64]; } user = {.role = "guest"};
    const char *name = count > 1 ? arguments[1] : "";
#ifdef PATCHED
    if (strlen(name) >= sizeof user.name) {
        puts("that name is too long");
        return 1;
    }
#endif
    strcpy((char *)&user, name);
    printf("welcome, %s\n", user.role);
}
