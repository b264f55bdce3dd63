"""A fake libc that makes one system call, which the test chooses."""

# One file replaces both libc and its loader, so that the policy has none of their real calls. It
# passes its only function to the program in rdx, as a loader passes its finaliser. Each call gets
# arguments that make it fail at once, with an error that a refusal never gives.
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
    return new.replace(lab / "libfake.so")


def link_program(lab, libc, name="app"):
    """Builds a program that exits with the call's outcome: RAN, UNAVAILABLE or DENIED."""
    return lab.compile(START, "-nostdlib", f"-Wl,--dynamic-linker={libc}", name=name)
