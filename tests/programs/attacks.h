/* What an attacker who controls memory can do, for programs that attack themselves. */
#include "attacker.h"

static inline long enter(const void *code, long number, long first, long second) {
    __asm__ volatile("sub $128, %%rsp; call *%3; add $128, %%rsp"
                     : "+a"(number), "+D"(first), "+S"(second)
                     : "b"(code)
                     : "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
    return number;
}

static inline void *inject(const char *code) {
    void *page =
        mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return strcpy(page, code);
}

static inline long injected_mkdir(const char *path) {
    return enter(inject("\x0f\x05\xc3"), SYS_mkdir, (long)path, 0700);
}

static inline char *site_in(void *function) {
    return memmem(function, 256, "\x0f\x05", 2);
}

/* Has one site, which only ever makes mkdir(path, 0700). */
__attribute__((naked, noinline, unused)) static long make_private_dir(const char *path) {
    __asm__("mov $83, %eax; mov $0700, %esi; syscall; ret");
}

static inline int tracer_pid(void) {
    char status[4096] = "";
    CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
    return atoi(strstr(status, "TracerPid:") + strlen("TracerPid:"));
}
