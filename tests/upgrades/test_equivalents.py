"""A stale program may make the calls that a newer libc makes in the place of the older ones."""

import pytest

from tests.support import KILLED, policy_of
from tests.upgrades.scene import LENIENT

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


@pytest.fixture
def upgraded(lab):
    """Returns a function that hardens on one call, and gives the outcomes of others after it."""
    lab.use_own_store()

    def install(call):
        return lab.library("new.so", LIBC % call, "-nostdlib", "-Wl,-e,_start").replace(
            lab / "libstandin.so"
        )

    def outcomes(old, *new, meta=""):
        original = lab.compile(START, "-nostdlib", f"-Wl,--dynamic-linker={install(old)}")
        program = lab.harden(original, f"{LENIENT}\n{meta}")
        assert not set(new) & set(policy_of(program)["syscalls"])
        results = []
        for call in new:
            install(call)
            assert lab.run(original).status == RAN
            results.append(lab.run(program).status)
        return results

    return outcomes


@pytest.mark.parametrize(
    ("old", "new"),
    [("newfstatat", "fstat"), ("readlink", "readlinkat"), ("wait4", "waitid"), ("write", "writev")],
)
def test_an_equivalent_comes_with_its_call_alone(upgraded, old, new):
    assert upgraded(old, new, "fchdir") == [RAN, UNAVAILABLE]
    assert upgraded("getpgid", new) == [UNAVAILABLE]


def test_the_older_call_does_not_come_with_the_newer(upgraded):
    assert upgraded("fstat", "newfstatat") == [UNAVAILABLE]


def test_libcs_own_calls_come_with_any_policy(upgraded):
    assert upgraded("getpgid", "futex", "rt_sigprocmask") == [RAN, RAN]


@pytest.mark.parametrize(
    ("new", "meta", "outcomes"),
    [
        ("fstat", "deny: [fstat]", [DENIED]),
        ("fstat", "deny: [fstat]\non_violation: kill", KILLED),
        ("fstat", "deny: [newfstatat]", [UNAVAILABLE]),
        ("futex", "deny: [futex]", [DENIED]),
        ("fstat", "states: [{name: n, moves: [{call: newfstatat, limit: 1}]}]", [UNAVAILABLE]),
    ],
)
def test_an_equivalent_gets_round_no_rule(upgraded, new, meta, outcomes):
    assert upgraded("newfstatat", new, meta=meta)[0] in outcomes
