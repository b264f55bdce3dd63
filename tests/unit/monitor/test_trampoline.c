/* Runs the trampoline's code as the kernel would return to it, and checks where it goes. */
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "features/rules/trampoline.h"

#define NUMBER 257
#define AT_RESTART 0
#define AT_RETURN 2

/* These are the registers at the site, or two bytes before it if `repeats` is set. */
struct arrival {
    uint64_t repeats, rax, rdi, rsi, rdx, r10, r8, r9;
};

static struct trampoline_record record = {
    .call = {.arguments = {1, 2, 3, 4, 5, 6}, .number = NUMBER},
    .errors = {ELOOP, EPERM},
};

static struct arrival run(const char *entry, int64_t result) {
    register uint64_t r8 __asm__("r8") = (uint64_t)&record, r9 __asm__("r9") = 6;
    register uint64_t r10 __asm__("r10") = 0;
    uint64_t repeats = 0, rdi = 0, rsi = 0, rdx = 0;
    __asm__ volatile("lea 1f(%%rip), %%rcx\n"
                     "mov %%rcx, (%%r8)\n"
                     "jmp *%[entry]\n"
                     "mov $1, %%bl\n" /* This takes the two bytes of a `syscall`. */
                     "1:"
                     : "+b"(repeats), "+a"(result), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+r"(r10),
                       "+r"(r8), "+r"(r9)
                     : [entry] "r"(entry)
                     : "rcx", "memory");
    return (struct arrival){repeats, (uint64_t)result, rdi, rsi, rdx, r10, r8, r9};
}

static void check_return(const char *entry, int64_t result) {
    struct arrival found = run(entry, result), wanted = {false, (uint64_t)result, 1, 2, 3, 4, 5, 6};
    assert(memcmp(&found, &wanted, sizeof found) == 0);
}

static void check_repetition(const char *entry, int64_t result) {
    struct arrival found = run(entry, result);
    struct arrival wanted = {true, NUMBER, 1, 2, 3, 4, (uint64_t)&record, (uint64_t)result};
    assert(memcmp(&found, &wanted, sizeof found) == 0);
}

int main(void) {
    size_t size = (uintptr_t)trampoline_code_end - (uintptr_t)trampoline_code;
    assert(!memmem(trampoline_code, size, "\x0f\x05", 2));
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, trampoline_code, size);
    assert(mprotect(code, size, PROT_READ | PROT_EXEC) == 0);

    check_return(code + AT_RETURN, 0);
    check_return(code + AT_RETURN, ELOOP);
    check_return(code + AT_RETURN, -ENOENT);
    check_repetition(code + AT_RETURN, -ELOOP);
    check_repetition(code + AT_RETURN, -EPERM);
    check_repetition(code + AT_RESTART, 437);
}
