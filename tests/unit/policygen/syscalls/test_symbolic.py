"""Names for the values of arguments."""

import pytest

from policygen.syscalls import symbolic
from policygen.syscalls.table import BY_NUMBER, NUMBERS


@pytest.mark.parametrize(
    ("call", "position", "value", "expected"),
    [
        ("socket", 0, 1, "AF_UNIX"),
        ("socket", 0, 16, "AF_NETLINK"),
        ("socket", 0, 999, "0x3e7"),
        ("socket", 1, 0x80802, "SOCK_DGRAM|SOCK_NONBLOCK|SOCK_CLOEXEC"),
        ("mmap", 2, 0, "PROT_NONE"),
        ("mprotect", 2, 3, "PROT_READ|PROT_WRITE"),
        ("mprotect", 2, 1 << 40 | 4, "PROT_EXEC|0x10000000000"),
        ("mmap", 3, 0x32, "MAP_PRIVATE|MAP_FIXED|MAP_ANONYMOUS"),
        ("openat", 0, 0xFFFFFF9C, "AT_FDCWD"),
        ("openat", 2, 0x80000, "O_RDONLY|O_CLOEXEC"),
        ("openat", 2, 0x410002, "O_RDWR|O_TMPFILE"),
        ("openat", 3, 0o644, "0644"),
        ("fcntl", 1, 3, "F_GETFL"),
        ("ioctl", 1, 0x5401, "TCGETS"),
        ("prctl", 0, 15, "PR_SET_NAME"),
        ("clone", 0, 0x4111, "SIGCHLD|CLONE_VM|CLONE_VFORK"),
        ("futex", 1, 0x81, "FUTEX_WAKE|FUTEX_PRIVATE_FLAG"),
        ("tgkill", 2, 6, "SIGABRT"),
        ("close", 0, 0, "0x0"),
    ],
)
def test_spelling(call, position, value, expected):
    assert symbolic.spell(NUMBERS[call], position, value) == expected


def test_each_set_of_names_is_for_a_scalar_argument():
    for use in {*symbolic._BY_ARGUMENT, *symbolic._MODES}:
        call, position = use.split(":")
        assert int(position) in BY_NUMBER[NUMBERS[call]].scalar_arguments(), use


def test_the_listed_constants_are_the_kernels(lab):
    kernels = ("prctl", "sched", "futex", "fcntl", "mman", "sockios", "fs", "personality", "shm")
    # libc has what the kernel keeps to itself, and its time.h clashes with the kernel's.
    headers = ["sys/socket", "time", "asm/prctl", *(f"linux/{name}" for name in kernels)]
    lines = [f"#include <{name}.h>" for name in headers]
    listed = [line.split() for line in symbolic._LINES if not line.startswith("#")]
    lines += (f'_Static_assert({name} == {value}, "{name}");' for name, value in listed)
    result = lab.run("gcc", "-fsyntax-only", "-xc", "-", input="\n".join(lines))
    assert (result.status, result.err) == (0, "")
