/*
 * Things that correct programs do, and that a replay could get wrong. The argument names one
 * scenario, whose result is printed.
 */
#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "busy.h"

static volatile sig_atomic_t signals;
static volatile unsigned long sink;
static sigjmp_buf way_out;
static char *guarded;

static void count(int signal) {
    signals++;
}

static void in_microseconds(long first, long next) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, next}, {0, first}}, NULL);
}

static long clocks(void) {
    struct timespec first, second;
    unsigned a, b, c, d;
    clock_gettime(CLOCK_MONOTONIC, &first);
    for (int i = 0; i < 20; i++) {
        __cpuid(1, a, b, c, d);
        sink += __rdtsc() + __rdtscp(&a) + time(NULL) + sched_getcpu() + b, keep_busy(1);
    }
    clock_gettime(CLOCK_MONOTONIC, &second);
    return second.tv_sec > first.tv_sec || second.tv_nsec > first.tv_nsec;
}

static long timer(void) {
    signal(SIGALRM, count);
    in_microseconds(3000, 3000);
    while (signals < 20)
        keep_busy(1);
    in_microseconds(0, 0);
    return true;
}

/* The loop's registers are the same in each round, so only memory shows where the signal came. */
static long spinning(void) {
    signal(SIGALRM, count);
    in_microseconds(1000, 0);
    while (!signals)
        asm volatile("incq %0" : "+m"(sink));
    return signals;
}

static long long_fill(void) {
    static char bytes[16 << 20];
    signal(SIGALRM, count);
    in_microseconds(1000, 0);
    for (char value = 0; !signals; value++) {
        void *at = bytes;
        size_t size = sizeof bytes;
        asm volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(value) : "memory");
    }
    return signals;
}

static long interrupted(void) {
    int ends[2];
    char byte;
    pipe(ends);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
    in_microseconds(20000, 20000);
    long error = read(ends[0], &byte, 1) < 0 ? errno : 0;
    struct timespec left = {0};
    nanosleep(&(struct timespec){100}, &left);
    in_microseconds(0, 0);
    return error + (left.tv_sec > 0);
}

static void feed(int signal) {
    write(sink, "x", 1);
}

static long restarted(void) {
    int ends[2];
    char byte = 0;
    pipe(ends), sink = ends[1];
    signal(SIGALRM, feed);
    in_microseconds(20000, 0);
    return read(ends[0], &byte, 1) + byte;
}

static long ignored(void) {
    signal(SIGALRM, SIG_IGN);
    in_microseconds(5000, 5000);
    return poll(NULL, 0, 40) + epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, 40);
}

static long two_pending(void) {
    sigset_t both;
    sigemptyset(&both), sigaddset(&both, SIGUSR1), sigaddset(&both, SIGUSR2);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_mask = both}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = count, .sa_mask = both}, NULL);
    sigprocmask(SIG_BLOCK, &both, NULL);
    raise(SIGUSR1), raise(SIGUSR2);
    sigprocmask(SIG_UNBLOCK, &both, NULL);
    return signals;
}

/* The signal comes long before the flag is tested, with no system call in between. */
static long flag_then_pause(void) {
    signal(SIGALRM, count);
    in_microseconds(100, 0);
    for (int i = 0; i < 5000000; i++)
        sink++;
    if (!signals)
        pause();
    return signals;
}

static void list(int signal, siginfo_t *information, void *context) {
    signals++, sink = 10 * sink + information->si_value.sival_int;
}

static long queued(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = list, .sa_flags = SA_SIGINFO}, NULL);
    if (fork() == 0) {
        for (int value = 1; value <= 3; value++)
            sigqueue(getppid(), SIGRTMIN, (union sigval){value});
        _exit(0);
    }
    while (signals < 3)
        ;
    return sink;
}

static long clock_with_faults_blocked(void) {
    sigset_t all, after;
    struct sigaction action;
    signal(SIGSEGV, count), sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
    sink = __rdtsc();
    sigprocmask(SIG_BLOCK, NULL, &after), sigaction(SIGSEGV, NULL, &action);
    return 10 * sigismember(&after, SIGSEGV) + (action.sa_handler == count);
}

static long joined_mappings(void) {
    char *range = mmap(NULL, 4 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < 2; page++) {
        mprotect(range + page * 4096, 4096, PROT_READ | PROT_WRITE);
        range[page * 4096] = page + 1, keep_busy(page ? 0 : 30);
    }
    range = mremap(range, 2 * 4096, 8 * 4096, MREMAP_MAYMOVE);
    return 10 * range[0] + range[4096];
}

static void open_up(int signal, siginfo_t *information, void *context) {
    sink = (char *)information->si_addr - guarded;
    mprotect(guarded + 4096, 4096, PROT_READ | PROT_WRITE);
}

static long mended_fault(void) {
    guarded = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guarded + 4096, 4096, PROT_NONE);
    guarded[4095] = 1;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = open_up, .sa_flags = SA_SIGINFO}, NULL);
    void *at = guarded;
    size_t size = 8192;
    asm volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(7) : "memory");
    return sink + guarded[8191];
}

static void escape(int signal) {
    siglongjmp(way_out, signal);
}

static int recurse(int depth) {
    volatile char frame[4000] = {depth};
    return recurse(depth + 1) + frame[0];
}

static long stack_overflow(void) {
    static char other_stack[1 << 16];
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
    sigaltstack(&(stack_t){other_stack, 0, sizeof other_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = escape, .sa_flags = SA_ONSTACK}, NULL);
    int signal = sigsetjmp(way_out, true);
    return signal ? signal : recurse(0);
}

static long children(void) {
    int status, sum = 0;
    signal(SIGCHLD, count);
    for (int i = 1; i <= 3; i++)
        if (fork() == 0)
            keep_busy(5), _exit(i);
    while (wait(&status) > 0)
        sum += WEXITSTATUS(status);
    return sum + errno;
}

static long no_children(void) {
    signal(SIGCHLD, count);
    keep_busy(30);
    return signals + (wait(NULL) < 0 ? errno : 0);
}

static long programs(void) {
    execl("/nonexistent", "", NULL);
    sink = __rdtsc();
    if (system("echo from a shell") == 0)
        execl("/bin/echo", "echo", "from another program", NULL);
    return errno;
}

/* If a clone kept the pipe open, the read would not see its end. */
static long closed_pipe(void) {
    int ends[2];
    pipe2(ends, O_NONBLOCK);
    keep_busy(20);
    close(ends[1]);
    return read(ends[0], &(char){0}, 1);
}

static long heap(void) {
    char *block = NULL, *small[2000];
    for (int i = 0; i < 2000; i++)
        memset(small[i] = malloc(2000), i, 2000);
    for (size_t size = 1; size < 8 << 20; size *= 3)
        block = realloc(block, size), block[size - 1] = 1;
    for (int i = 0; i < 2000; i++)
        sink += small[i][7], free(small[i]);
    return sink + block[2];
}

static long large_read(void) {
    size_t size = 40 << 20;
    return read(open("/dev/zero", O_RDONLY), malloc(size), size);
}

static long new_code(void) {
    unsigned char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long sum = 0;
    for (int value = 1; value <= 3; value++) {
        mprotect(page, 4096, PROT_READ | PROT_WRITE);
        memcpy(page, (unsigned char[]){0xb8, value, 0, 0, 0, 0xc3}, 6);
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
        sum = 10 * sum + ((int (*)(void))page)();
    }
    return sum;
}

static long floating_environment(void) {
    static fenv_t saved;
    volatile long double third = 1;
    /* This call binds the symbol, since on AMD nothing may interrupt the next two lines. */
    fegetenv(&saved);
    third /= 3;
    fegetenv(&saved);
    keep_busy(10);
    return fetestexcept(FE_INEXACT) + (long)(third * 300);
}

static long counted_loops(void) {
    long sum = 0, left = 5, length = -1;
    const char *text = "eleven long";
    asm volatile("1: add %1, %0; loop 1b; jrcxz 2f; ud2; 2:" : "+r"(sum), "+c"(left));
    asm volatile("repne scasb" : "+D"(text), "+c"(length) : "a"(0) : "memory");
    return sum - length;
}

/*
 * Saves the vector registers as lazy binding does, while they hold zeros that the processor may
 * count as in use.
 */
static void save_vectors(int signal) {
    static _Alignas(64) char images[2][4096];
    asm volatile(
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; pcmpeqb %%xmm\\n, %%xmm\\n; psrlq $64, %%xmm\\n; .endr;"
        "jmp 1f; 1: xsave %0"
        : "=m"(images[signal != 0])
        : "a"(0xe6), "d"(0)
        : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7");
}

static long saved_vectors(void) {
    save_vectors(0);
    signal(SIGUSR1, save_vectors);
    raise(SIGUSR1);
    keep_busy(20);
    return true;
}

static long library(void) {
    void *handle = dlopen("libz.so.1", RTLD_LAZY);
    long bound = ((long (*)(long))dlsym(handle, "compressBound"))(1000);
    return dlclose(handle) + bound;
}

#define SCENARIO(name)                                                                             \
    if (strcmp(arguments[1], #name) == 0)                                                          \
    return printf("%ld\n", name()) < 0

int main(int count, char **arguments) {
    SCENARIO(clocks);
    SCENARIO(timer);
    SCENARIO(spinning);
    SCENARIO(long_fill);
    SCENARIO(interrupted);
    SCENARIO(restarted);
    SCENARIO(ignored);
    SCENARIO(two_pending);
    SCENARIO(mended_fault);
    SCENARIO(stack_overflow);
    SCENARIO(children);
    SCENARIO(no_children);
    SCENARIO(programs);
    SCENARIO(closed_pipe);
    SCENARIO(heap);
    SCENARIO(large_read);
    SCENARIO(new_code);
    SCENARIO(floating_environment);
    SCENARIO(counted_loops);
    SCENARIO(flag_then_pause);
    SCENARIO(queued);
    SCENARIO(clock_with_faults_blocked);
    SCENARIO(joined_mappings);
    SCENARIO(saved_vectors);
    SCENARIO(library);
    return 2;
}
