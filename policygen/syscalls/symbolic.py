"""Spells the values of arguments with the names of their C constants."""

import fcntl
import mmap
import os
import re
import resource
import signal
import socket
import termios
import time
from dataclasses import dataclass, field

from policygen.syscalls.arch import ABI
from policygen.syscalls.table import BY_NUMBER, Constraint

_LINES = (ABI.TABLES / "constants.txt").read_text().splitlines()
_MODULES = (os, fcntl, mmap, resource, signal, socket, termios, time)
_ALIASES = re.compile(
    r"O_(ACCMODE|NDELAY|FSYNC|RSYNC|LARGEFILE)|F_\w+64|MAP_ANON|RLIMIT_OFILE|TIOCINQ|AF_ROUTE"
    r"|SIG(IOT|CLD|POLL)"
)
CONSTANTS: dict[str, int] = {
    name: int(value)
    for module in _MODULES
    for name, value in sorted(vars(module).items())
    if name.isupper() and isinstance(value, int) and not _ALIASES.fullmatch(name)
} | {name: int(text, 0) for name, text in (line.split() for line in _LINES if line[0] != "#")}
SOCKET_TYPE_MASK = 0xF


def _named(pattern: str) -> dict[int, str]:
    matches = re.compile(pattern).fullmatch
    return {value & 0xFFFFFFFF: name for name, value in CONSTANTS.items() if matches(name)}


@dataclass(frozen=True)
class _ConstantNames:
    """The names for one argument. The bits under `mask` choose one, and the rest are flags."""

    choices: dict[int, str] = field(default_factory=dict)
    mask: int = -1
    flags: dict[int, str] = field(default_factory=dict)

    def spell(self, value: int) -> str:
        choice = self.choices.get(value & self.mask)
        rest, found = value & ~self.mask if choice else value, []
        # O_SYNC includes O_DSYNC, and O_TMPFILE includes O_DIRECTORY.
        for flag in sorted(self.flags, key=int.bit_count, reverse=True):
            if flag and rest & flag == flag:
                rest &= ~flag
                found.append(flag)
        words = [choice, *map(self.flags.get, sorted(found)), hex(rest) if rest else ""]
        return "|".join(filter(None, words)) or self.flags.get(0, "0x0")


def _choice(pattern: str) -> _ConstantNames:
    return _ConstantNames(_named(pattern))


def _flags(pattern: str) -> _ConstantNames:
    return _ConstantNames(mask=0, flags=_named(pattern))


_SIGNALS = "SIG[A-Z][A-Z0-9]+"
_DIRFD = _choice("AT_FDCWD")
_SOCKET_FLAGS = "SOCK_(CLOEXEC|NONBLOCK)"
# Each set of names follows the arguments that use it, which are written as call:position.
_NAMES_BY_ARGUMENTS = (
    (
        "open:1 openat:2 open_by_handle_at:2 mq_open:1",
        _ConstantNames(_named("O_(RDONLY|WRONLY|RDWR)"), os.O_ACCMODE, _named("O_(?!RD|WR).+")),
    ),
    ("pipe2:1 dup3:2", _flags("O_(CLOEXEC|NONBLOCK|DIRECT)")),
    (
        "newfstatat:3 statx:2 unlinkat:2 linkat:4 fchownat:4 utimensat:3 execveat:4 fchmodat2:3",
        _flags("AT_(?!FDCWD).+"),
    ),
    ("access:1 faccessat:2 faccessat2:2", _flags("[FRWX]_OK")),
    ("lseek:2", _choice("SEEK_.+")),
    ("flock:1", _flags("LOCK_(SH|EX|NB|UN)")),
    ("fcntl:1", _choice("F_(DUPFD|[GS]ET|OFD_|ADD_SEALS|NOTIFY).*")),
    ("ioctl:1", _choice("TC[GS]ET.+|TC(SBRKP?|XONC|FLSH)|TIOC(?!M_|PKT_|SER_).+|FI[OC].+|SIOC.+")),
    ("mmap:2 mprotect:2 pkey_mprotect:2", _flags("PROT_.+")),
    ("mmap:3", _ConstantNames(_named("MAP_(SHARED|PRIVATE).*"), 3, _named("MAP_(?!SHA|PRI).+"))),
    ("mremap:3", _flags("MREMAP_.+")),
    ("madvise:2", _choice("MADV_.+")),
    ("socket:0 socketpair:0", _choice("AF_.+")),
    (
        "socket:1 socketpair:1",
        _ConstantNames(_named("SOCK_.+"), SOCKET_TYPE_MASK, _named(_SOCKET_FLAGS)),
    ),
    ("accept4:3", _flags(_SOCKET_FLAGS)),
    ("sendto:3 recvfrom:3 sendmsg:2 recvmsg:2 sendmmsg:3 recvmmsg:3", _flags("MSG_(?!NOTIF).+")),
    ("shutdown:1", _choice("SHUT_.+")),
    ("setsockopt:1 getsockopt:1", _choice("SOL_SOCKET|IPPROTO_(IP|IPV6|TCP|UDP)")),
    ("prctl:0", _choice("PR_.+")),
    ("arch_prctl:0", _choice("ARCH_.+")),
    ("clone:0", _ConstantNames(_named(_SIGNALS), 0xFF, _named("CLONE_(?!NEWTIME).+"))),
    ("unshare:0 setns:1", _flags("CLONE_.+")),
    (
        "futex:1",
        _ConstantNames(_named("FUTEX_.+"), 0x7F, _named("FUTEX_(PRIVATE_FLAG|CLOCK_REALTIME)")),
    ),
    ("rt_sigaction:0 kill:1 tkill:1 tgkill:2 pidfd_send_signal:1", _choice(_SIGNALS)),
    ("rt_sigprocmask:0", _choice("SIG_(BLOCK|UNBLOCK|SETMASK)")),
    ("getrlimit:0 setrlimit:0 prlimit64:1", _choice("RLIMIT_.+")),
    ("clock_gettime:0 clock_getres:0 clock_nanosleep:0 timerfd_create:0", _choice("CLOCK_.+")),
    ("getitimer:0 setitimer:0", _choice("ITIMER_.+")),
    ("getrandom:2", _flags("GRND_.+")),
    ("memfd_create:1", _flags("MFD_(CLOEXEC|ALLOW_SEALING|HUGETLB)")),
)
_BY_ARGUMENT = {use: names for uses, names in _NAMES_BY_ARGUMENTS for use in uses.split()}
_MODES = {"open:2", "openat:3", "creat:1", "mkdir:1", "mkdirat:2", "umask:0"}
_MODES |= {"chmod:1", "fchmod:1", "fchmodat:2", "fchmodat2:2"}


def spell(number: int | None, position: int, value: int) -> str:
    """Bits that have no name are left in hexadecimal."""
    if number is None or not (call := BY_NUMBER.get(number)):
        return hex(value)
    if (use := f"{call.name}:{position}") in _MODES:
        return f"0{value:o}" if value else "0"
    is_dirfd = call.arguments[position : position + 2] == ("fd", "path")
    return _BY_ARGUMENT.get(use, _DIRFD if is_dirfd else _ConstantNames()).spell(value)


def spell_all(number: int | None, constraints: tuple[Constraint, ...]) -> dict[str, list[str]]:
    return {
        str(c.argument): [spell(number, c.argument, value) for value in c.values]
        for c in constraints
    }
