/*
 * Stores values that the processor is free to choose, and lets it choose differently in the replay.
 */
#include <cpuid.h>
#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#include "busy.h"

#define ROUNDS 24
#define EACH_VECTOR(code) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15;" code "; .endr;"

static _Alignas(64) uint8_t images[ROUNDS][4096], initial_state[4096];
static fenv_t environments[ROUNDS], copies[ROUNDS];
static volatile long double number = 1;
static volatile sig_atomic_t has_signal;

/* Runs long enough to be preempted, and makes no call that the clone would know of. */
static void spin(void) {
    for (volatile long step = 0; step < 1500000; step++) {
    }
}

/*
 * Clears the vector registers in one of two ways, by the toss of a coin. The values are the same,
 * but only one way leaves them unused for XSAVE, as a context switch does on AMD's processors.
 */
#define CLEAR_AND(instruction, image)                                                              \
    asm volatile(                                                                                  \
        "1: rdrand %%eax; jnc 1b; test $1, %%al; mov $6, %%eax; mov $0, %%edx; jz 2f;"             \
        "xrstor %1; jmp 3f; 2:" EACH_VECTOR("vpcmpeqb %%ymm\\n, %%ymm\\n, %%ymm\\n; vpsrlq $64, "  \
                                            "%%ymm\\n, %%ymm\\n") "3: cmp %%eax, "                 \
                                                                  "%%eax;" instruction " %0"       \
        : "+m"(image)                                                                              \
        : "m"(initial_state)                                                                       \
        : "rax", "rdx", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",    \
          "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

static void save_cleared(const char *form) {
    *(uint32_t *)&initial_state[24] = 0x1f80;
    for (int round = 0; round < ROUNDS; round++) {
        memset(images[round], 0xee, sizeof *images);
        memset(images[round] + 512, 0, 64);
        if (strcmp(form, "xsavec") == 0)
            CLEAR_AND("xsavec", images[round]);
        else if (strcmp(form, "xsaveopt") == 0)
            CLEAR_AND("xsaveopt", images[round]);
        else
            CLEAR_AND("xsave", images[round]);
    }
    static volatile uint8_t copied[ROUNDS][576] __attribute__((aligned(8)));
    for (int round = 0; round < ROUNDS; round++)
        memcpy((void *)copied[round], images[round], sizeof *copied);
}

/* The loader saves the registers on the stack, and the image stays there. */
static void bind_with_cleared_registers(void) {
    asm volatile(EACH_VECTOR("pcmpeqb %%xmm\\n, %%xmm\\n; psrlq $64, %%xmm\\n")::: "memory");
    signal(SIGUSR1, SIG_IGN); /* This call copies a part of that image. */
}

static void save_environments(void) {
    for (int round = 0; round < ROUNDS; round++) {
        number /= 3;
        if (round % 2)
            spin();
        fegetenv(&environments[round]);
        copies[round] = environments[round];
        fesetenv(&copies[round]);
    }
}

static void send_environments(void) {
    save_environments();
    CHECK(write(open("/dev/null", O_WRONLY), copies, sizeof copies) == sizeof copies);
}

static void save_context(void) {
    static ucontext_t context;
    static uint8_t whole_unit[108];
    number /= 3, spin();
    asm volatile("fnsave %0; frstor %0" : "+m"(whole_unit));
    getcontext(&context);
}

static void note_signal(int signal) {
    has_signal = true;
}

/* The epoch ends between two calls, with the last x87 instruction's address in a register. */
static void wait_for_signal(void) {
    signal(SIGALRM, note_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    number /= 3, spin();
    asm volatile("fnstenv %0; mov 12+%0, %%eax; 1: cmpl $0, %1; jz 1b"
                 : "+m"(environments[0])
                 : "m"(has_signal)
                 : "rax");
}

/* Moves the program to another core, while its clone stays on the first. */
static void identify_core(int core) {
    static volatile unsigned identity;
    unsigned a, b, c, d;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only) == 0);
    __cpuid(1, a, b, c, d);
    identity = b;
}

/* Each of these leaves some flags undefined, and the translator's own code runs in between. */
#define STORE_FLAGS_AFTER(code)                                                                    \
    asm volatile("lea -128(%%rsp), %%rsp; xor %%edx, %%edx; add $15, %%rax;" code "; jz 1f; 1:"    \
                 "pushfq; pop %0; lea 128(%%rsp), %%rsp"                                           \
                 : "=r"(flags), "+a"(value)                                                        \
                 : "c"(round + 2L)                                                                 \
                 : "rdx");                                                                         \
    *next++ = flags

static void store_flags(void) {
    volatile uint64_t *next = (uint64_t *)images;
    uint64_t value = 0x123456789abcdef, flags;
    for (int round = 0; round < ROUNDS; round++) {
        STORE_FLAGS_AFTER("mul %%rcx");
        STORE_FLAGS_AFTER("imul %%rcx, %%rax");
        STORE_FLAGS_AFTER("div %%rcx");
        STORE_FLAGS_AFTER("shl %%cl, %%rax");
        STORE_FLAGS_AFTER("bsf %%rax, %%rdx");
        STORE_FLAGS_AFTER("bt %%rcx, %%rax");
        STORE_FLAGS_AFTER("test %%rcx, %%rax");
        STORE_FLAGS_AFTER("and %%rax, %%rdx");
    }
}

static void store_random(void *at) {
    asm volatile("1: rdrand %%rax; jnc 1b; mov %%rax, (%0); xor %%eax, %%eax" ::"r"(at)
                 : "rax", "memory");
}

/* Causes a true divergence, in or beside the bytes that may differ. */
static void diverge(const char *place) {
    save_cleared("xsavec"), save_environments();
    if (strcmp(place, "pointers") == 0)
        store_random((char *)&copies[1] + 12);
    else if (strcmp(place, "status") == 0)
        store_random(&environments[1]);
    else if (strcmp(place, "omitted") == 0)
        store_random(images[1] + 160);
    else if (strcmp(place, "saved") == 0)
        asm volatile("1: rdrand %%rax; jnc 1b; movq %%rax, %%xmm0; mov $2, %%eax; xor %%edx, %%edx;"
                     "xsavec %0; pxor %%xmm0, %%xmm0"
                     : "+m"(images[1])::"rax", "rdx", "xmm0");
}

int main(int count, char **arguments) {
    const char *scenario = arguments[1];
    if (strncmp(scenario, "xsave", 5) == 0)
        save_cleared(scenario);
    else if (strcmp(scenario, "binding") == 0)
        bind_with_cleared_registers();
    else if (strcmp(scenario, "environment") == 0)
        save_environments();
    else if (strcmp(scenario, "sent") == 0)
        send_environments();
    else if (strcmp(scenario, "context") == 0)
        save_context();
    else if (strcmp(scenario, "signal") == 0)
        wait_for_signal();
    else if (strcmp(scenario, "core") == 0)
        identify_core(atoi(arguments[2]));
    else if (strcmp(scenario, "flags") == 0)
        store_flags();
    else
        diverge(arguments[2]);
    keep_busy(15);
    return puts("done") < 0;
}
