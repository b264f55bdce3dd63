#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "cipher.h"
#include "common.h"
#include "measure.h"
#include "stopwatch.h"

#define PAGES 64
#define RESIDENT_PAGES 8
/* Odd, to reach every page; and not 1, since a program's plain pages are seldom neighbours. */
#define STRIDE 7
#define RETURN_INSTRUCTION 0xc3

static unsigned char *code;

static void protect(unsigned char *page, int protection) {
    if (mprotect(page, SEALED_PAGE_SIZE, protection) < 0)
        _exit(EXIT_FAILURE);
}

static void replace_oldest_page(int signal, siginfo_t *fault, void *context) {
    static unsigned char *resident[RESIDENT_PAGES];
    static unsigned turn;
    (void)signal, (void)context;
    unsigned char **oldest = &resident[turn++ % RESIDENT_PAGES];
    if (*oldest) {
        protect(*oldest, PROT_NONE);
        madvise(*oldest, SEALED_PAGE_SIZE, MADV_DONTNEED);
    }
    *oldest = fault->si_addr;
    protect(*oldest, PROT_READ | PROT_WRITE);
    open_sample_page(*oldest);
    protect(*oldest, PROT_READ | PROT_EXEC);
}

static void call_absent_pages(unsigned steps) {
    static size_t page;
    while (steps--) {
        page = (page + STRIDE) % PAGES;
        ((void (*)(void))(code + page * SEALED_PAGE_SIZE))();
    }
}

void measure_fault(void) {
    seal_sample_page((unsigned char[SEALED_PAGE_SIZE]){RETURN_INSTRUCTION});
    code = mmap(NULL, PAGES * SEALED_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_sigaction = replace_oldest_page, .sa_flags = SA_SIGINFO};
    if (code == MAP_FAILED || sigaction(SIGSEGV, &action, NULL) < 0)
        exit(EXIT_FAILURE);
    printf("{\"fault\": %f}\n", time_per_step(call_absent_pages, 128));
}
