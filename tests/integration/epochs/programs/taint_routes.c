/*
 * Calls a function through an address that has travelled by the route that the argument names,
 * perhaps from input.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef unsigned long word;
#define SIZE (1 << 20)

static void target(void) {
    _exit(write(1, "called\n", 7) != 7);
}

static word clean = (word)target, tainted;
static int ends[2];

static word by_instructions(int number, word tainted, word clean) {
    static _Alignas(64) char bytes[80000];
    char *memory = bytes;
    word result;
    switch (number) {
#include "cases.h"
    }
    return result;
}

static volatile word *fresh(void *at) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    return mmap(at, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static word by_socket(void) {
    word got;
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    send(ends[0], &clean, sizeof clean, 0);
    recvmsg(ends[1], &(struct msghdr){.msg_iov = &(struct iovec){&got, sizeof got}, 1}, 0);
    return got;
}

static word by_messages(void) {
    word got;
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    send(ends[0], &clean, sizeof clean, 0);
    recvmmsg(ends[1], &(struct mmsghdr){{.msg_iov = &(struct iovec){&got, sizeof got}, 1}}, 1, 0,
             NULL);
    return got;
}

static word by_queue(void) {
    int queue = msgget(IPC_PRIVATE, 0600);
    word got[2];
    msgsnd(queue, (word[]){1, clean}, sizeof clean, 0);
    msgrcv(queue, got, sizeof clean, 0, 0);
    msgctl(queue, IPC_RMID, NULL);
    return got[1];
}

/* Maps the first byte of a file in which the word at `index` is the function's address. */
static word *mapped(size_t index) {
    int file = memfd_create("", 0);
    pwrite(file, &clean, sizeof clean, index * sizeof clean);
    return mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
}

static word by_mapping(void) {
    return *mapped(0);
}

static word by_rest_of_page(void) {
    return mapped(100)[100];
}

static word by_grown_mapping(void) {
    return ((word *)mremap(mapped(1000), 1, 8192, MREMAP_MAYMOVE))[1000];
}

static word by_reread_mapping(void) {
    word *memory = mapped(0);
    madvise(memory, 1, MADV_DONTNEED);
    return *memory;
}

static word by_scattered(void) {
    word first, second;
    write(ends[1], (word[]){0, clean}, 2 * sizeof clean);
    readv(ends[0], (struct iovec[]){{&first, sizeof first}, {&second, sizeof second}}, 2);
    return second;
}

static void wipe_register(int signal) {
    asm volatile("xor r8d, r8d" ::: "r8");
}

static word by_signal(void) {
    signal(SIGTRAP, wipe_register);
    register word kept asm("r8") = tainted;
    asm volatile("int3" : "+r"(kept));
    return kept;
}

static void redirect(int signal, siginfo_t *information, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = tainted;
}

static word by_frame(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = redirect, .sa_flags = SA_SIGINFO}, NULL);
    return raise(SIGUSR1);
}

static word by_remapping(void) {
    volatile word *memory = fresh(NULL);
    memory[9] = tainted;
    memory = mremap((void *)memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, fresh(NULL));
    return memory[9];
}

/* The taint map is mapped in pieces of 4 GiB. Only one side of this border has memory. */
#define BORDER ((char *)(3ul << 40))

static word by_border_from_above(void) {
    word got;
    fresh(BORDER - SIZE)[SIZE / sizeof(word) - 1] = tainted;
    asm volatile("mov %0, [%1 - 8]" : "=r"(got) : "r"(BORDER) : "memory");
    return got;
}

static word by_border_from_below(void) {
    volatile word *memory = fresh(BORDER);
    asm volatile("mov [%0 + 8], %1" : : "r"(BORDER - 8), "r"(tainted) : "memory");
    return *memory;
}

static word by_child(void) {
    if (fork())
        wait(NULL), exit(0);
    return tainted;
}

/* No clone can repeat a file's mapping, so the register has to outlast two forks. */
static word by_new_epoch(void) {
    register word kept asm("r15") = tainted;
    asm volatile("" : "+r"(kept));
    mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    asm volatile("" : "+r"(kept));
    return kept;
}

static word by_unmapping(void) {
    volatile word *memory = fresh(NULL);
    memory[9] = tainted;
    munmap((void *)memory, SIZE);
    return fresh((void *)memory)[9] + clean;
}

static word by_discarding(void) {
    volatile word *memory = fresh(NULL);
    memory[9] = tainted;
    madvise((void *)memory, SIZE, MADV_DONTNEED);
    return memory[9] + clean;
}

static word by_result(void) {
    union {
        sigset_t set;
        word first;
    } mask = {.first = tainted};
    sigprocmask(SIG_BLOCK, NULL, &mask.set);
    return mask.first + clean;
}

#define ROUTE(name)                                                                                \
    if (strcmp(arguments[1], #name) == 0)                                                          \
    ((void (*)(void))by_##name())()

int main(int count, char **arguments) {
    pipe(ends);
    write(ends[1], &clean, sizeof clean);
    read(ends[0], &tainted, sizeof tainted);
    ROUTE(socket);
    ROUTE(mapping);
    ROUTE(scattered);
    ROUTE(signal);
    ROUTE(frame);
    ROUTE(remapping);
    ROUTE(border_from_above);
    ROUTE(border_from_below);
    ROUTE(child);
    ROUTE(new_epoch);
    ROUTE(unmapping);
    ROUTE(discarding);
    ROUTE(result);
    ROUTE(messages);
    ROUTE(queue);
    ROUTE(grown_mapping);
    ROUTE(reread_mapping);
    ROUTE(rest_of_page);
    ((void (*)(void))by_instructions(atoi(arguments[1]), tainted, clean))();
}
