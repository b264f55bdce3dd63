"""A stand-in for libc that makes one call of our choice."""

# One file stands in for libc and its loader, so that the policy has none of the real ones' calls.
# It hands the program its only function in rdx, as a loader does with its finaliser. Each call gets
# arguments with which it fails at once, and with another error than a refusal's.
LIBC = """
__attribute__((destructor)) static long work(void) {
    long result = SYS_%s;
    register long fourth __asm__("r10") = -1;
    __asm__ volatile("syscall" : "+a"(result) : "D"(-1L), "S"(0L), "d"(-1L), "r"(fourth)
                     : "rcx", "r11", "memory");
    return result == -ENOSYS ? 1 : result == -EACCES ? 2 : 0;
}

#include <elf.h>
__attribute__((used)) static long find_entry(long *stack) {
    for (stack += stack[0] + 2; *stack++;)
        continue;
    while (*stack != AT_ENTRY)
        stack += 2;
    return stack[1];
}

__attribute__((naked)) void _start(void) {
    __asm__("mov %%rsp, %%rdi; call find_entry; lea work(%%rip), %%rdx; jmp *%%rax");
}
"""
START = """
void _start(long rdi, long rsi, long (*work)(void)) {
    RAW_CALL(SYS_exit_group, work(), 0);
}
"""
RAN, UNAVAILABLE, DENIED = range(3)


def install_libc(lab, call):
    new = lab.library("new.so", LIBC % call, "-nostdlib", "-Wl,-e,_start")
    return new.replace(lab / "libstandin.so")


def link_program(lab, libc, name="app"):
    """Its exit status is the call's outcome."""
    return lab.compile(START, "-nostdlib", f"-Wl,--dynamic-linker={libc}", name=name)
