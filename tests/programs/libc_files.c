/* Uses the functions for which libc opens files by itself, and prints what they have found. */
#include <fstab.h>
#include <netdb.h>
#include <pty.h>
#include <utmp.h>

static void *idle(void *unused) {
    pause();
    return NULL;
}

static void thread_names(void) {
    pthread_t thread;
    char name[16];
    CHECK(pthread_create(&thread, NULL, idle, NULL) == 0);
    CHECK(pthread_setname_np(thread, "worker") == 0);
    CHECK(pthread_getname_np(thread, name, sizeof name) == 0);
    puts(name);
}

static void terminals(void) {
    int master, terminal;
    CHECK(openpty(&master, &terminal, NULL, NULL, NULL) == 0 && ttyname(terminal));
#ifndef ONLY_OPENPTY
    CHECK((master = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && !grantpt(master) && !unlockpt(master));
    CHECK(open(ptsname(master), O_RDWR | O_NOCTTY) >= 0);
#endif
}

static void databases(void) {
    const char *shell = getusershell(), *login = getlogin();
    struct rpcent *service = getrpcbynumber(100000);
    printf("%s %s %s\n", shell, login ?: "-", service ? service->r_name : "-");
    printf("%d %d\n", getfsent() != NULL, getutent() != NULL);
}

int main(void) {
    thread_names();
    terminals();
    CHECK(fputs("text", tmpfile()) >= 0);
    databases();
}
