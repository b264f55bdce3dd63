"""Turns the children's calls into the bound, by adding what any child needs to keep working."""

import errno
import os
import socket
import zlib
from collections.abc import Iterator

from policygen.children.calls import SELECTORS, Calls, union
from policygen.policy.children import ChildCall
from policygen.syscalls.table import FAMILIES, NUMBERS


def _free(names: str) -> Calls:
    return {NUMBERS[name]: None for name in names.split()}


# The kernel makes a process use the first of these. A newer libc makes the others in the place of
# older calls, or for its own purposes, as in admission/equivalents_x86_64.c.
FOR_ANY_PROGRAM = _free(
    """restart_syscall rt_sigreturn exit exit_group
    fstat readlinkat waitid writev getrandom futex rt_sigprocmask"""
)
# A child may be hardened while its parent runs, so each bound lets asc's runtime start and report.
# None of these reaches further than the loader's own calls, which open and write any file.
FOR_ADMISSION = _free(
    """open openat close close_range read pread64 write pwrite64 poll stat lstat newfstatat access
    readlink brk mmap mprotect mremap munmap getpid getppid geteuid getrlimit capget clock_gettime
    rt_sigaction rt_sigtimedwait prctl seccomp memfd_create madvise
    landlock_create_ruleset landlock_add_rule landlock_restrict_self"""
)
# With these, the runtime reaches ascd, the collector and the refresh helper, after which a service
# copy starts again.
FOR_DAEMONS = _free("setsockopt connect sendto execve") | {
    NUMBERS["socket"]: frozenset([socket.AF_UNIX])
}
# The runtime does without the daemons, and without making or rotating its log, if these calls
# fail. So they must not kill, even where no child may make them.
_TO_HELPER = socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC
_TO_COLLECTOR = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC
OPTIONAL = (
    ChildCall(NUMBERS["socket"], 1, _TO_HELPER, errno.EACCES),
    ChildCall(NUMBERS["socket"], 1, _TO_COLLECTOR, errno.EACCES),
    ChildCall(NUMBERS["socketpair"], 1, _TO_HELPER, errno.EACCES),
    *(ChildCall(n, error=errno.EACCES) for n in _free("setsockopt connect mkdir rename")),
)
# glibc 2.42 asks a terminal with TCGETS2, TCSETS2, TCSETSW2 and TCSETSF2 instead.
_NEWER_REQUESTS = {0x5401: 0x802C542A, 0x5402: 0x402C542B, 0x5403: 0x402C542C, 0x5404: 0x402C542D}
_IOCTL = NUMBERS["ioctl"]
_SECCOMP_RET_KILL_PROCESS, _TAG_COUNT = 0x80000000, 0x7FFF


def _allowing(calls: Calls) -> Iterator[ChildCall]:
    for number, values in calls.items():
        if values is None:
            yield ChildCall(number)
        yield from (ChildCall(number, SELECTORS[number], value) for value in sorted(values or ()))


def bound(
    calls: Calls, is_open: bool, reaches_daemons: bool, allows_rings: bool
) -> tuple[ChildCall, ...]:
    """Returns the cases of the bound. An open one lists only the calls that fail."""
    rings = frozenset() if allows_rings else FAMILIES["io_uring"]
    cases = [ChildCall(number, error=errno.ENOSYS) for number in rings]
    if not is_open:
        requests = (calls.get(_IOCTL) or frozenset()) & _NEWER_REQUESTS.keys()
        newer: Calls = {_IOCTL: frozenset(_NEWER_REQUESTS[r] for r in requests)} if requests else {}
        daemons = FOR_DAEMONS if reaches_daemons else {}
        calls = union([calls, newer, FOR_ANY_PROGRAM, FOR_ADMISSION, daemons])
        cases += _allowing({number: calls[number] for number in calls.keys() - rings})
        cases += (case for case in OPTIONAL if calls.get(case.number, ()) is not None)
    # The sort is stable, so a call's allowed values stay in front of its failures.
    return tuple(sorted(cases, key=lambda case: case.number))


def kill_action(parent: str) -> int:
    """Returns the filter's answer to a violation by a child of the hardened file at this path.

    The kernel kills a process for an action that it doesn't know, and logs the action's value. Its
    record names no parent, so this value is all that leads `asc why` to the policy.
    """
    return _SECCOMP_RET_KILL_PROCESS | (zlib.crc32(os.fsencode(parent)) % _TAG_COUNT + 1) << 16
