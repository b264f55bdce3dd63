/* A program with code on many pages. Its argument chooses a use that could trip up a pager. */
#include <sys/resource.h>

#define STEPS 48

/*
 * Each step has four pages to itself. Its load lies across the first two, and reads a constant
 * that lies across the next step's last two, so that this one instruction needs four pages.
 */
__asm__(".text\n.altmacro\n"
        ".macro step number, next\n"
        "  .balign 4096, 0xcc\n"
        "  .rept 408\n movabs $0x1234567800000000 + \\number, %rax\n .endr\n"
        "  .fill 13, 1, 0x90\n"
        "step\\number: mov constant\\next(%rip), %rax\n"
        "  lea (%rax, %rdi, 8), %rax\n xor %rdi, %rax\n ret\n"
        "  .balign 4096, 0x90 + \\number\n"
        "  .fill 4092, 1, 0x40 + \\number\n"
        "constant\\number: .quad 0x9e3779b97f4a7c15 + \\number, \\number\n"
        "  .pushsection .data.rel.ro.steps, \"aw\"\n .quad step\\number\n .popsection\n"
        ".endm\n"
        ".pushsection .data.rel.ro.steps, \"aw\"\n .balign 8\nsteps:\n .popsection\n"
        ".set count, 0\n"
        ".rept 48\n step %count, %((count + 1) - (count + 1) / 48 * 48)\n .set count, count + 1\n"
        ".endr\n"
        ".balign 4096, 0xcc\n.noaltmacro\n");
extern unsigned long (*const steps[STEPS])(unsigned long);

static unsigned long walk(unsigned long value, int rounds) {
    for (int i = 0; i < rounds * STEPS; i++)
        value = steps[(value >> 20) % STEPS](value + i);
    return value;
}

static void *walk_in_thread(void *seed) {
    return (void *)walk((unsigned long)seed, 4);
}

static void threads(void) {
    pthread_t all[8];
    void *result;
    for (long i = 0; i < 8; i++)
        CHECK(!pthread_create(&all[i], NULL, walk_in_thread, (void *)i));
    for (int i = 0; i < 8; i++) {
        pthread_join(all[i], &result);
        printf("%p\n", result);
    }
}

static void await_children(void) {
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

static void forks(void) {
    unsigned long expected = walk(1, 2);
    for (int i = 0; i < 3; i++)
        CHECK((i == 1 ? syscall(SYS_fork) : fork()) >= 0);
    CHECK(walk(1, 2) == expected && dup(0) == 3);
    await_children();
    SAY("walked");
}

static void *fork_in_thread(void *unused) {
    for (int i = 0, status; i < 10; i++) {
        int child = fork();
        if (child == 0)
            _exit(walk(i, 1) % 100);
        CHECK(waitpid(child, &status, 0) == child && status == walk(i, 1) % 100 << 8);
    }
    return NULL;
}

static void forking_threads(void) {
    pthread_t all[3];
    for (int i = 0; i < 3; i++)
        CHECK(!pthread_create(&all[i], NULL, fork_in_thread, NULL));
    for (int i = 0; i < 3; i++)
        pthread_join(all[i], NULL);
}

static void signalled_forks(void) {
    for (int i = 0, status; i < 60; i++) {
        int child = fork();
        while (child == 0)
            walk(i, 1);
        if (i % 2) {
            kill(child, SIGSTOP);
            CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        }
        kill(child, i % 4 ? SIGKILL : SIGTERM);
        CHECK(waitpid(child, &status, 0) == child && status == (i % 4 ? SIGKILL : SIGTERM));
    }
}

static void spawns(void) {
    if (vfork() == 0)
        _exit(walk(1, 1) == 0);
    await_children();
    CHECK(system("echo child") == 0);
    CHECK(posix_spawn(NULL, "/proc/self/exe", NULL, NULL, (char *[]){"wide", "walk", 0}, environ) ==
          0);
    await_children();
    execl("/proc/self/exe", "wide", "threads", NULL);
}

static volatile int ticks;

static void on_tick(int signal) {
    ticks += steps[ticks % STEPS](ticks) != 0;
}

static void signals(void) {
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    for (unsigned long expected = walk(2, 1); ticks < 30;)
        CHECK(walk(2, 1) == expected);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (fork() == 0) {
        sigprocmask(SIG_SETMASK, NULL, &all);
        _exit(!sigismember(&all, SIGSEGV) || !walk(3, 1));
    }
    await_children();
}

static void daemonise(void) {
    int parents[2];
    if (pipe(parents) || fork())
        exit(0);
    setsid();
    if (fork())
        exit(0);
    close(parents[1]);
    CHECK(read(parents[0], &(char){0}, 1) == 0);
    closefrom(3);
}

static void full_table(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max});
    if (fork() == 0)
        _exit(dup(0) >= 0 || !walk(1, 1));
    await_children();
}

static void change_code(void) {
    unsigned long expected = steps[7](1);
    if (fork() == 0) {
        char *code = (char *)steps[7];
        CHECK(!mprotect(code - 4093, 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
        memcpy(code, "\x31\xc0\xc3", 3);
        _exit(steps[7](1) != 0);
    }
    await_children();
    CHECK(steps[7](1) == expected);
}

/* Runs through all the pages and prints its pid, and does so again for each byte of input. */
static void serve(void) {
    char byte;
    do {
        printf("%d %lx\n", getpid(), walk(1, 8));
        fflush(stdout);
    } while (read(0, &byte, 1) > 0);
}

static void serve_in_fork(void) {
    if (fork())
        exit(0);
    serve();
}

static void serve_without_pause(void) {
    fork();
    printf("%d\n", getpid());
    fflush(stdout);
    for (;;)
        walk(1, 8);
}

int main(int count, char **words) {
    void (*const uses[])(void) = {threads,     forks,   forking_threads, signalled_forks,
                                  spawns,      signals, daemonise,       full_table,
                                  change_code, serve,   serve_in_fork,   serve_without_pause};
    const char *names[] = {"threads",     "forks",   "forking-threads", "signalled-forks",
                           "spawns",      "signals", "daemon",          "full-table",
                           "change-code", "serve",   "serve-in-fork",   "serve-without-pause"};
    for (size_t i = 0; count > 1 && i < sizeof uses / sizeof *uses; i++)
        if (strcmp(words[1], names[i]) == 0)
            uses[i]();
    printf("%lx\n", walk(0, 1));
}
