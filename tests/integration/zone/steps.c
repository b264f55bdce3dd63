/* Each pair of arguments is a step, which prints "ok" or its errno. `run` and `exec` take the rest.
 */
#include <arpa/inet.h>
#include <iconv.h>

static void report(long result) {
    dprintf(1, "%s\n", result < 0 ? strerrorname_np(errno) : "ok");
}

static void run(char **command) {
    int status;
    pid_t child = fork();
    if (!child)
        _exit(execv(command[0], command));
    CHECK(waitpid(child, &status, 0) == child);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void await(void) {
    dprintf(1, "%d\n", getpid());
    read(0, &(char){0}, 1);
}

static int connect_to(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address);
}

/* The address of this code is in no policy. */
static long run_injected_code(void) {
    static const unsigned char code[] = {0xb8, SYS_getuid, 0, 0, 0, 0x0f, 0x05, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    return ((long (*)(void))memcpy(page, code, sizeof code))();
}

static long step(const char *verb, const char *word) {
    if (!strcmp(verb, "read"))
        return open(word, O_RDONLY | O_CLOEXEC);
    if (!strcmp(verb, "write"))
        return open(word, O_WRONLY | O_CLOEXEC);
    if (!strcmp(verb, "connect"))
        return connect_to(atoi(word));
    if (!strcmp(verb, "chroot"))
        return chroot(word);
    if (!strcmp(verb, "setns"))
        return setns(atoi(word), 0);
    if (!strcmp(verb, "getpgid"))
        return getpgid(0);
    if (!strcmp(verb, "iconv"))
        return (long)iconv_open(word, "KOI8-R");
    if (!strcmp(verb, "dlopen"))
        return dlopen(word, RTLD_NOW) ? 0 : -1;
    if (!strcmp(verb, "clock"))
        return clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){0});
    if (!strcmp(verb, "inject"))
        return run_injected_code();
#ifdef PLAIN
    long result = 20; /* This is getpid's number in the 32-bit ABI. */
    if (!strcmp(verb, "io_uring"))
        return syscall(SYS_io_uring_setup, 1, (char[120]){0});
    if (!strcmp(verb, "int80"))
        __asm__ volatile("int $0x80" : "+a"(result));
    if (!strcmp(verb, "x32"))
        syscall(SYS_getpid | 1 << 30);
#endif
    return 0;
}

int main(int count, char **arguments) {
    for (char **next = arguments + 1; next[0] && next[1]; next += 2)
        if (!strcmp(next[0], "run"))
            run(next + 1);
        else if (!strcmp(next[0], "exec"))
            CHECK(execv(next[1], next + 1) == 0);
        else if (!strcmp(next[0], "await"))
            await();
        else
            report(step(next[0], next[1]));
}
