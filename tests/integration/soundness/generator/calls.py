"""The leaves: harmless system calls. Most name descriptor -1, and no socket is ever connected."""

import fcntl
import mmap
import os
import resource
import socket
import termios
import time
from dataclasses import dataclass

from policygen.syscalls.table import NUMBERS
from tests.integration.soundness.generator.source import Path, literal


@dataclass(frozen=True)
class Family:
    """A call whose `{}` takes any of the values, spelled for libc and as a raw system call."""

    wrapped: str
    raw: str | None
    values: tuple[int, ...]


def _constants(module, prefix, names):
    return tuple(int(getattr(module, prefix + name)) for name in names.split())


_OPEN_FLAGS = (
    *_constants(os, "O_", "RDONLY WRONLY RDWR DIRECTORY PATH NOFOLLOW"),
    os.O_RDONLY | os.O_CLOEXEC,
    os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK,
    os.O_RDWR | os.O_TMPFILE,
)
_PROTECTIONS = (0, 1, 2, 3, 4, 5, 7)
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_LIMITS = "NPROCESSORS_ONLN NPROCESSORS_CONF PHYS_PAGES OPEN_MAX CHILD_MAX NGROUPS_MAX ARG_MAX"

FAMILIES = (
    Family(
        "fcntl(-1, {}, scratch)",
        "SYS_fcntl, -1, {}, scratch",
        _constants(fcntl, "F_", "DUPFD GETFD SETFD GETFL SETFL GETLK SETLKW GETOWN GETPIPE_SZ"),
    ),
    Family(
        "ioctl(-1, {}, scratch)",
        "SYS_ioctl, -1, {}, scratch",
        # The last two have the sign bit of an int.
        (*_constants(termios, "", "TCGETS TIOCGWINSZ FIONREAD FIOCLEX"), 0x80045430, 0xC020660B),
    ),
    # Each of these options only reads a setting.
    Family("prctl({}, scratch, 0, 0, 0)", "SYS_prctl, {}, scratch", (2, 3, 7, 16, 27, 30, 37)),
    Family(
        "socket({}, SOCK_DGRAM, 0)",
        "SYS_socket, {}, SOCK_DGRAM",
        _constants(socket, "AF_", "UNSPEC UNIX INET INET6 NETLINK"),
    ),
    Family(
        "socket(AF_UNIX, {}, 0)",
        "SYS_socket, AF_UNIX, {}",
        (1, 2, 5, 1 | os.O_CLOEXEC, 2 | os.O_NONBLOCK),
    ),
    Family('open("", {}, 0600)', 'SYS_open, "", {}, 0600', _OPEN_FLAGS),
    Family('openat(-1, "", {}, 0600)', 'SYS_openat, -1, "", {}, 0600', _OPEN_FLAGS),
    Family(
        f"(long)mmap(0, 4096, {{}}, {_PRIVATE}, -1, 0)",
        f"SYS_mmap, 0, 4096, {{}}, {_PRIVATE}, -1",
        _PROTECTIONS,
    ),
    Family(
        "(long)mmap(0, 4096, PROT_READ, {}, -1, 0)",
        "SYS_mmap, 0, 4096, PROT_READ, {}, -1",
        (mmap.MAP_SHARED, _PRIVATE, _PRIVATE | mmap.MAP_STACK, _PRIVATE | mmap.MAP_POPULATE),
    ),
    Family("mprotect(0, 0, {})", "SYS_mprotect, 0, 0, {}", _PROTECTIONS),
    Family("madvise(0, 0, {})", "SYS_madvise, 0, 0, {}", (0, 1, 2, 3, 4, 8)),
    Family("lseek(-1, {}, SEEK_SET)", "SYS_lseek, -1, {}", (0, -1, 2**31, 2**32 + 1, -(2**33))),
    Family("flock(-1, {})", "SYS_flock, -1, {}", (1, 2, 5, 6, 8)),
    Family('access("", {})', 'SYS_access, "", {}', (0, 1, 2, 4, 6)),
    Family(
        "setsockopt(-1, SOL_SOCKET, {}, scratch, 4)",
        "SYS_setsockopt, -1, SOL_SOCKET, {}, scratch, 4",
        _constants(socket, "SO_", "REUSEADDR KEEPALIVE SNDBUF RCVBUF LINGER"),
    ),
    Family(
        "getrlimit({}, (void *)scratch)",
        "SYS_prlimit64, 0, {}, 0, scratch",
        _constants(resource, "RLIMIT_", "CPU CORE STACK NOFILE AS"),
    ),
    Family(
        "clock_gettime({}, (void *)scratch)",
        "SYS_clock_gettime, {}, scratch",
        _constants(time, "CLOCK_", "REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID"),
    ),
    # In these, libc picks the call, or its arguments, by the value.
    Family("sysconf({})", None, tuple(os.sysconf_names[f"SC_{n}"] for n in _LIMITS.split())),
    Family(
        "fpathconf(0, {})", None, tuple(os.pathconf_names[f"PC_{n}_MAX"] for n in ("LINK", "NAME"))
    ),
    Family("lockf(-1, {}, 0)", None, _constants(os, "F_", "ULOCK LOCK TLOCK TEST")),
    Family('faccessat(-1, "", R_OK, {})', None, (0, 0x100, 0x200)),
    Family('(long)fopen("", (char[]){{{}, 0}})', None, tuple(b"rwa")),
    Family("eventfd(0, {})", None, (0, 1, os.O_CLOEXEC, os.O_NONBLOCK)),
)

# A program seldom makes these otherwise, and none does anything when its first argument is -1.
_RARE_CALLS = """
getppid getpgrp getsid getpgid getegid getpriority sched_getscheduler sched_get_priority_max fsync
fdatasync fchdir fchmod fchown ftruncate listen shutdown syncfs fstatfs getsockname getpeername
flistxattr fadvise64 readahead fallocate sync_file_range inotify_rm_watch timerfd_gettime tee
"""
_RARE_NUMBERS = tuple(NUMBERS[name] for name in _RARE_CALLS.split())
_RARE_WRAPPERS = """
getppid(); getpgrp(); getsid(0); getpgid(0); fsync(-1); fdatasync(-1); fchdir(-1); syncfs(-1);
listen(-1, 0); shutdown(-1, 0); ftruncate(-1, 0); flistxattr(-1, 0, 0); isatty(-1); usleep(1);
getentropy(scratch, 1); posix_fadvise(-1, 0, 0, 0); dup3(-1, -2, 0);
ttyname_r(0, (void *)scratch, 99)
"""


def _direct(source, arguments):
    padded = ", ".join([*arguments.split(", "), *["0"] * 6][:7])
    return f"RAW({padded})" if source.chance(0.7) else f"syscall({padded})"


class Leaves:
    """Makes leaves with different calls, since a grant that two need would hide the loss of one."""

    def __init__(self, source):
        self.source, self._unused = source, {}

    def _next_of(self, choices):
        if not self._unused.get(choices):
            self._unused[choices] = self.source.shuffled(choices)
        return self._unused[choices].pop()

    def _call(self, count):
        source = self.source
        if source.chance(0.25):
            return _direct(source, "{}, -1"), [self._next_of(_RARE_NUMBERS) for _ in range(count)]
        family = self._next_of(FAMILIES)
        call = _direct(source, family.raw) if family.raw and source.chance(0.5) else family.wrapped
        return call, source.shuffled(family.values)[:count]

    def taking(self):
        """Returns a leaf whose argument becomes the call's number, or one of its arguments."""
        source, leaf = self.source, self.source.number()
        call, values = self._call(source.pick(1, 2, 2, 3))
        body = f"reached = {leaf}, seen = v;\n{source.leave(call.format('v'))}"
        return source.routine("call", body, [Path(value, "", leaf, value) for value in values])

    def fixed(self):
        source, leaf = self.source, self.source.number()
        if source.chance(0.25):
            call = self._next_of(tuple(map(str.strip, _RARE_WRAPPERS.split(";"))))
        else:
            template, (value,) = self._call(1)
            call = template.format(literal(value))
        body = f"reached = {leaf}, seen = 0;\n{source.leave(call)}"
        return source.routine("call", body, [Path(0, "", leaf, 0)])


def decoy(source, **options):
    """Adds a function that never runs, which the analysis is right to prune."""
    return source.function("decoy", "return RAW(SYS_getgid, 0, 0, 0, 0, 0, 0);", **options)
