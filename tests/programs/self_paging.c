/* Calls about in the pages at `wander`. With an argument it keeps only that many of them
 * executable, evicts the oldest, and prints its faults. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE_SIZE 4096
#define PAGES 12

/* Pairs of pages. The first jumps to an instruction that lies on both, and the second returns. */
__asm__(".pushsection .text.wander, \"ax\"\n"
        ".balign 4096\n"
        "wander:\n"
        ".rept 6\n"
        "    jmp 1f\n"
        "    .fill 4089, 1, 0xcc\n"
        "1:  movw $0xc3c3, %ax\n"
        "    ret\n"
        "    .balign 4096\n"
        ".endr\n"
        ".popsection");
extern char wander[];

static unsigned limit;
static volatile unsigned faults;

static void replace_oldest(int signal, siginfo_t *fault, void *context) {
    static void *resident[PAGES];
    void **oldest = &resident[faults++ % limit];
    if (*oldest)
        mprotect(*oldest, PAGE_SIZE, PROT_NONE);
    *oldest = (void *)((uintptr_t)fault->si_addr & -PAGE_SIZE);
    mprotect(*oldest, PAGE_SIZE, PROT_READ | PROT_EXEC);
}

int main(int count, char **words) {
    if (count > 1) {
        limit = atoi(words[1]);
        struct sigaction action = {.sa_sigaction = replace_oldest, .sa_flags = SA_SIGINFO};
        sigaction(SIGSEGV, &action, NULL);
        mprotect(wander, PAGES * PAGE_SIZE, PROT_NONE);
    }
    for (int i = 0; i < 500; i++)
        ((void (*)(void))(wander + rand() % PAGES * PAGE_SIZE))();
    printf("%u\n", faults);
}
