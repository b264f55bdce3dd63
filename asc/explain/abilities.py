"""Lists the abilities that `asc show` reports, and the system calls that give each of them."""

import mmap
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from policygen.syscalls.operations import NO_ACCESS, Access, Family, numbers_in
from policygen.syscalls.symbolic import CONSTANTS, SOCKET_TYPE_MASK
from policygen.syscalls.table import FAMILIES, NUMBERS, Constraint

_Test: TypeAlias = Callable[[int], object]


@dataclass(frozen=True)
class Use:
    """A set of calls that give an ability, if the arguments at these positions pass these tests."""

    numbers: frozenset[int]
    tests: tuple[tuple[int, _Test], ...]

    def fits(
        self, number: int | None, constraints: tuple[Constraint, ...], if_unknown: bool = True
    ) -> bool:
        """Returns whether a site can make such a call.

        An unconstrained argument gives `if_unknown`.
        """
        if number not in self.numbers:
            return False
        values = {constraint.argument: constraint.values for constraint in constraints}
        return all(
            any(map(test, values[at])) if at in values else if_unknown for at, test in self.tests
        )


@dataclass(frozen=True)
class Ability:
    name: str
    title: str
    uses: tuple[Use, ...]
    access: Access = NO_ACCESS  # The access that a path rule must grant for this ability.


def _calls(names: str, *tests: tuple[int, _Test]) -> Use:
    return Use(frozenset(NUMBERS[name] for name in names.split()), tests)


def _all(numbers: frozenset[int]) -> Use:
    return Use(numbers, ())


def _opening(test: _Test) -> tuple[Use, ...]:
    # openat2 keeps its flags in memory, and fanotify opens files on its listener's behalf.
    return (
        _calls("open", (1, test)),
        _calls("openat open_by_handle_at", (2, test)),
        _calls("openat2 fanotify_init"),
    )


def _sockets(*tests: tuple[int, _Test]) -> Use:
    return _calls("socket", *tests)


def _sockets_or_pairs(family: _Test) -> Use:
    """Also matches socketpair, which the internet, netlink and packet families don't support."""
    return _calls("socket socketpair", (0, family))


def _among(*names: str) -> _Test:
    return {CONSTANTS[name] for name in names}.__contains__


def _has(*names: str) -> _Test:
    return sum(CONSTANTS[name] for name in names).__and__


def _reads(flags: int) -> bool:
    return flags & os.O_ACCMODE != os.O_WRONLY


def _writes(flags: int) -> bool:
    return bool(flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC))


def _is_raw(kind: int) -> bool:
    return kind & SOCKET_TYPE_MASK in (socket.SOCK_RAW, CONSTANTS["SOCK_PACKET"])


_INTERNET = _among("AF_INET", "AF_INET6")
_COMMON = _among("AF_INET", "AF_INET6", "AF_UNIX", "AF_NETLINK", "AF_PACKET")
_NEW_NAMESPACE = _has(*(name for name in CONSTANTS if name.startswith("CLONE_NEW")))
_CREATING = Family.TRUNCATE | Family.LINK | Family.RENAME | Family.MKDIR | Family.MKNOD
_ATTRIBUTES = Family.CHMOD | Family.CHOWN | Family.UTIMES | Family.XATTR
_ADMINISTRATION = (
    "reboot swapon swapoff settimeofday clock_settime clock_adjtime adjtimex sethostname "
    "setdomainname iopl ioperm acct quotactl quotactl_fd syslog vhangup"
)

_FILES = (
    Ability("read_files", "read files", _opening(_reads), Access.READ),
    Ability(
        "write_files",
        "write or create files",
        (*_opening(_writes), _calls("creat"), _all(numbers_in(_CREATING))),
        Access.WRITE,
    ),
    Ability(
        "remove_files",
        "remove or rename files",
        (_all(numbers_in(Family.UNLINK | Family.RENAME)),),
        Access.WRITE,
    ),
    Ability(
        "change_attributes",
        "change modes, owners, times",
        (_all(numbers_in(_ATTRIBUTES)),),
        Access.WRITE,
    ),
)
_NETWORK = (
    Ability("internet_sockets", "open internet sockets", (_sockets((0, _INTERNET)),)),
    Ability("unix_sockets", "open unix sockets", (_sockets_or_pairs(_among("AF_UNIX")),)),
    Ability("netlink_sockets", "open netlink sockets", (_sockets((0, _among("AF_NETLINK"))),)),
    Ability(
        "raw_sockets",
        "open raw or packet sockets",
        (_sockets((0, _among("AF_PACKET"))), _sockets((0, _INTERNET), (1, _is_raw))),
    ),
    Ability("other_sockets", "open other sockets", (_sockets_or_pairs(lambda f: not _COMMON(f)),)),
    Ability("connect", "connect or send to others", (_all(numbers_in(Family.CONNECT)),)),
    Ability("bind", "bind addresses", (_calls("bind"),)),
    Ability("accept", "accept connections", (_calls("listen accept accept4"),)),
)
_CODE = (
    Ability("exec", "execute programs", (_all(FAMILIES["exec"]),)),
    Ability(
        "executable_memory",
        "make memory executable",
        (
            _calls("mmap mprotect pkey_mprotect", (2, mmap.PROT_EXEC.__and__)),
            _calls("shmat", (2, _has("SHM_EXEC"))),
            _calls("personality", (0, _has("READ_IMPLIES_EXEC"))),
            _calls("uselib"),
        ),
    ),
)
_PROCESSES = (
    Ability(
        "fork",
        "start processes",
        (
            _calls("fork vfork clone3"),
            _calls("clone", (0, lambda flags: not flags & CONSTANTS["CLONE_THREAD"])),
        ),
    ),
    Ability(
        "signal",
        "signal processes",
        (
            _all(FAMILIES["kill"]),
            # A process can name another as a descriptor's owner, which then gets SIGIO.
            _calls("fcntl", (1, _among("F_SETOWN", "F_SETOWN_EX"))),
            _calls("ioctl", (1, _among("FIOSETOWN", "SIOCSPGRP"))),
        ),
    ),
    Ability("trace", "trace processes", (_all(FAMILIES["ptrace"]), _calls("perf_event_open"))),
)
_SYSTEM = (
    Ability(
        "change_identity",
        "change its identity",
        (_all(FAMILIES["setid"]), _calls("setfsuid setfsgid capset")),
    ),
    Ability("mount", "mount or change root", (_all(FAMILIES["mount"]), _calls("chroot fchroot"))),
    Ability(
        "namespaces",
        "make or enter namespaces",
        (_calls("setns clone3"), _calls("clone unshare", (0, _NEW_NAMESPACE))),
    ),
    Ability("kernel_code", "load code into the kernel", (_all(FAMILIES["modules"]), _calls("bpf"))),
    Ability("administer", "administer the host", (_calls(_ADMINISTRATION),)),
)
GROUPS = {
    "files": _FILES,
    "network": _NETWORK,
    "code": _CODE,
    "processes": _PROCESSES,
    "system": _SYSTEM,
}
