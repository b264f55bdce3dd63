/* opener TEST PATH: opens a file in a way that the tracer's trampoline could affect. */
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <ucontext.h>

#define CARRY 1
#define SIXTH 0x6666

extern const char own_site[], __executable_start[], etext[];
static const char *path;
static long fifth = 0x5555;
static atomic_int signals, opened;

/* Makes a call from own_site, and checks that it changes only what the instruction may change. */
__attribute__((noipa)) static long checked_call(long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = fifth, r9 __asm__("r9") = SIXTH;
    register long r11 __asm__("r11");
    long rdi = a, rsi = b, rdx = c, rcx;
    char carry;
    __asm__ volatile("stc; syscall; own_site: setc %[carry]"
                     : "+a"(number), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+r"(r10), "+r"(r8), "+r"(r9),
                       "=c"(rcx), "=r"(r11), [carry] "=q"(carry)::"memory");
    CHECK(rdi == a && rsi == b && rdx == c && r10 == d && r8 == fifth && r9 == SIXTH);
    CHECK(rcx == (long)own_site && r11 & CARRY && carry);
    return number;
}

static long open_and_close(int directory, const char *name, int flags) {
    long fd = checked_call(SYS_openat, directory, (long)name, flags, 0644);
    if (fd >= 0)
        close(fd);
    return fd;
}

static void start(void *(*run)(void *)) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    CHECK(pthread_create(&(pthread_t){0}, &small, run, NULL) == 0);
}

static void *sleep_for_ever(void *unused) {
    for (;;)
        pause();
}

/* Each stop for the tracer is one voluntary context switch. */
static void print_stops(int directory) {
    struct rusage before, after;
    long result = open_and_close(directory, path, O_RDONLY);
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < 200; i++) {
        long fd = checked_call(SYS_openat, directory, (long)path, O_RDONLY, 0);
        CHECK(fd < 0 ? fd == result : fd >= result);
    }
    getrusage(RUSAGE_THREAD, &after);
    printf("%ld %ld", result, (after.ru_nvcsw - before.ru_nvcsw + 100) / 200);
}

static void print_each_call(void) {
    struct open_how how = {.flags = O_RDONLY};
    printf("%ld ", checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0644));
    printf("%ld ", checked_call(SYS_open, (long)path, O_RDONLY | O_NOFOLLOW, 7, 8));
    printf("%ld ", checked_call(SYS_openat2, AT_FDCWD, (long)path, (long)&how, sizeof how));
    printf("%ld ", checked_call(SYS_creat, (long)path, 0644, 7, 8));
    /* A descriptor of zero is a result like any other. */
    close(0);
    printf("%ld", checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0));
}

static void check_context(int number, siginfo_t *information, void *context) {
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *at = (const char *)registers[REG_RIP];
    CHECK(at >= __executable_start && at < etext);
    if (at == own_site || at == own_site - 2)
        CHECK(registers[REG_R8] == fifth && registers[REG_R9] == SIXTH);
    signals++;
}

static void signal_every(int microseconds, int flags) {
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = check_context, .sa_flags = flags}, NULL);
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    checked_call(SYS_setitimer, ITIMER_REAL, (long)&timer, 0, 0);
}

/* No code of libc's runs meanwhile, so each signal must find the thread in the program. */
static void open_among_signals(void) {
    signal_every(200, SA_SIGINFO);
    while (signals < 2000) {
        CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) == 3);
        CHECK(checked_call(SYS_close, 3, 0, 0, 0) == 0);
        CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_NOFOLLOW, 0) == -ELOOP);
    }
    signal_every(0, SA_SIGINFO);
}

static void *write_after_signals(void *unused) {
    for (int seen = signals; signals < seen + 5;)
        usleep(1000);
    CHECK(open(path, O_WRONLY) >= 0);
}

static void interrupt_fifo(void) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    signal_every(2000, SA_SIGINFO);
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) == -EINTR);
    signal_every(0, SA_SIGINFO);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    start(write_after_signals);
    signal_every(2000, SA_SIGINFO | SA_RESTART);
    checked_call(SYS_rt_sigprocmask, SIG_UNBLOCK, (long)&alarm, 0, 8);
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) >= 0);
    signal_every(0, SA_SIGINFO);
}

static void kill_for_foreign_opens(int by_prctl) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat2, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)(long)own_site, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    CHECK(open_and_close(AT_FDCWD, path, O_RDONLY) >= 0);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK((by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                    : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) == 0);
    print_stops(AT_FDCWD);
}

static void *open_then_sleep(void *unused) {
    CHECK(open_and_close(AT_FDCWD, path, O_RDONLY) >= 0);
    opened++;
    /* This is the kind of call that any stop would interrupt. */
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    exit(1);
}

static void *open_then_spin(void *unused) {
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) >= 0);
    for (opened++;;) {
    }
}

static void rename_after(void *(*run)(void *), int threads) {
    for (int i = 0; i < threads; i++)
        start(run);
    while (opened < threads)
        usleep(1000);
    CHECK(rename("t/file", "t/moved") == 0 && rename("t/moved", "t/file") == 0);
}

/* The trampoline marks a repeated call with its record's address, in the fifth argument. */
static void fake_the_mark(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);)
        if (strstr(line, "r--s") && strstr(line, "/memfd:asc "))
            fifth = strtol(line, NULL, 16);
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) >= 0);
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)"t/missing", O_RDONLY, 0) == -ENOENT);
    CHECK(checked_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0) >= 0);
    if (checked_call(SYS_clone, SIGCHLD, 0, 0, 0) == 0)
        _exit(0);
}

int main(int count, char **arguments) {
    const char *test = arguments[1];
    path = arguments[2];
    if (strstr(test, "thread"))
        start(sleep_for_ever);
    if (strstr(test, "stops"))
        print_stops(strstr(test, "dirfd") ? open("t", O_RDONLY) : AT_FDCWD);
    else if (strcmp(test, "calls") == 0)
        print_each_call();
    else if (strcmp(test, "signals") == 0)
        open_among_signals();
    else if (strcmp(test, "mark") == 0)
        fake_the_mark();
    else if (strcmp(test, "fifo") == 0)
        interrupt_fifo();
    else if (strstr(test, "filter"))
        kill_for_foreign_opens(strstr(test, "prctl") != NULL);
    else if (strcmp(test, "sleepers") == 0)
        rename_after(open_then_sleep, 400);
    else if (strcmp(test, "spinner") == 0)
        rename_after(open_then_spin, 1);
    else
        return 2;
}
