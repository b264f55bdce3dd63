/* Checks monitor/verify/trust.c, with the working directory as the root directory. */
#include <assert.h>
#include <fcntl.h>

#include "verify/trust.h"

static struct resolved_path resolved;

static enum trust resolve(const char *path) {
    SCOPED_FD root = open(".", O_PATH);
    const struct store store = {.owner = geteuid()};
    return trust_resolve(&store, root, path, &resolved);
}

static bool ends_at(const char *path) {
    return strcmp(resolved.path, path) == 0;
}

int main(void) {
    assert(mkdir("lib", 0755) == 0 && close(creat("lib/a.so", 0644)) == 0);
    assert(mkdir("open", 0755) == 0 && symlink("../lib/a.so", "open/link") == 0);
    assert(symlink("loop", "loop") == 0 && symlink("/lib", "absolute") == 0);

    assert(resolve("/open/link") == TRUSTED && ends_at("/lib/a.so"));
    assert(resolve("/../absolute/./a.so") == TRUSTED && ends_at("/lib/a.so"));
    assert(resolve("/lib/b.so") == MISSING && resolve("/loop") == MISSING);

    /* Another user could replace the symlink, unless its directory is sticky. */
    assert(chmod("open", 0777) == 0 && resolve("/open/link") == UNTRUSTED && ends_at("/open"));
    assert(chmod("open", 01777) == 0 && resolve("/open/link") == TRUSTED);
    assert(chmod("lib/a.so", 0664) == 0 && resolve("/open/link") == UNTRUSTED);
}
