"""What each call does to the paths and addresses that it takes.

The C build imports this too, so it needs the standard library alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, IntFlag, auto

from policygen.syscalls.table import BY_NUMBER, FAMILIES, NUMBERS


class Family(IntFlag):
    """The smallest sets of calls that a rule can name."""

    OPEN = auto()
    TRUNCATE = auto()
    LINK = auto()
    RENAME = auto()
    UNLINK = auto()
    MKDIR = auto()
    MKNOD = auto()
    CHMOD = auto()
    CHOWN = auto()
    UTIMES = auto()
    XATTR = auto()
    EXEC = auto()
    CONNECT = auto()
    BIND = auto()


NO_FAMILY = Family(0)
SOCKETS = Family.CONNECT | Family.BIND
FILES = ~(SOCKETS | Family.EXEC)
# These families can put a symlink into a path after it has been checked.
MOVERS = Family.LINK | Family.RENAME


class Access(IntFlag):
    READ = auto()
    WRITE = auto()
    EXECUTE = auto()
    REACH = auto()  # to connect or bind to an address
    SUBTREE = auto()  # the other accesses also apply to everything below a directory


NO_ACCESS = Access(0)


class Use(IntEnum):
    """What a call does with one of its paths or addresses."""

    NONE = 0
    OPEN = auto()  # as its flags say
    CREATE = auto()
    REMOVE = auto()
    MOVE_FROM = auto()
    MOVE_TO = auto()
    LINK_FROM = auto()
    CHANGE = auto()
    CHANGE_LINK = auto()  # follows no final symlink
    CHANGE_OPEN_FILE = auto()
    EXECUTE = auto()
    ADDRESS = auto()  # followed by its length
    MESSAGE = auto()  # struct msghdr
    MESSAGES = auto()  # struct mmsghdr, followed by their number


NO_ARGUMENT = 0xFF


@dataclass(frozen=True)
class Operand:
    use: Use
    position: int
    dirfd: int  # the position of the descriptor that a relative path starts from


@dataclass(frozen=True)
class Operation:
    """A system call that a path or address rule can name."""

    number: int
    family: Family
    operands: tuple[Operand, ...]
    flags: int  # the position of the flags, or NO_ARGUMENT


def _operation(name: str, family: Family, *uses: Use, flags: int = NO_ARGUMENT) -> Operation:
    """`uses` has one entry for each path of the call, or else one for its only operand."""
    kinds = BY_NUMBER[NUMBERS[name]].arguments
    positions = [i for i, kind in enumerate(kinds) if kind in ("path", "address")]
    operands = (
        Operand(use, at, at - 1 if kinds[at - 1 : at + 1] == ("fd", "path") else NO_ARGUMENT)
        for use, at in zip(uses, positions or [int(family in SOCKETS)], strict=True)
        if use
    )
    return Operation(NUMBERS[name], family, tuple(operands), flags)


OPERATIONS = {
    operation.number: operation
    for operation in (
        _operation("open", Family.OPEN, Use.OPEN, flags=1),
        _operation("openat", Family.OPEN, Use.OPEN, flags=2),
        _operation("openat2", Family.OPEN, Use.OPEN),
        _operation("creat", Family.OPEN, Use.OPEN),
        _operation("truncate", Family.TRUNCATE, Use.CHANGE),
        _operation("link", Family.LINK, Use.LINK_FROM, Use.CREATE),
        _operation("linkat", Family.LINK, Use.LINK_FROM, Use.CREATE, flags=4),
        _operation("symlink", Family.LINK, Use.NONE, Use.CREATE),
        _operation("symlinkat", Family.LINK, Use.NONE, Use.CREATE),
        _operation("rename", Family.RENAME, Use.MOVE_FROM, Use.MOVE_TO),
        _operation("renameat", Family.RENAME, Use.MOVE_FROM, Use.MOVE_TO),
        _operation("renameat2", Family.RENAME, Use.MOVE_FROM, Use.MOVE_TO, flags=4),
        _operation("unlink", Family.UNLINK, Use.REMOVE),
        _operation("unlinkat", Family.UNLINK, Use.REMOVE),
        _operation("rmdir", Family.UNLINK, Use.REMOVE),
        _operation("mkdir", Family.MKDIR, Use.CREATE),
        _operation("mkdirat", Family.MKDIR, Use.CREATE),
        _operation("mknod", Family.MKNOD, Use.CREATE),
        _operation("mknodat", Family.MKNOD, Use.CREATE),
        _operation("chmod", Family.CHMOD, Use.CHANGE),
        _operation("fchmod", Family.CHMOD, Use.CHANGE_OPEN_FILE),
        _operation("fchmodat", Family.CHMOD, Use.CHANGE),
        _operation("fchmodat2", Family.CHMOD, Use.CHANGE, flags=3),
        _operation("chown", Family.CHOWN, Use.CHANGE),
        _operation("lchown", Family.CHOWN, Use.CHANGE_LINK),
        _operation("fchown", Family.CHOWN, Use.CHANGE_OPEN_FILE),
        _operation("fchownat", Family.CHOWN, Use.CHANGE, flags=4),
        _operation("utime", Family.UTIMES, Use.CHANGE),
        _operation("utimes", Family.UTIMES, Use.CHANGE),
        _operation("futimesat", Family.UTIMES, Use.CHANGE),
        _operation("utimensat", Family.UTIMES, Use.CHANGE, flags=3),
        _operation("setxattr", Family.XATTR, Use.CHANGE),
        _operation("lsetxattr", Family.XATTR, Use.CHANGE_LINK),
        _operation("fsetxattr", Family.XATTR, Use.CHANGE_OPEN_FILE),
        _operation("setxattrat", Family.XATTR, Use.CHANGE, flags=2),
        _operation("removexattr", Family.XATTR, Use.CHANGE),
        _operation("lremovexattr", Family.XATTR, Use.CHANGE_LINK),
        _operation("fremovexattr", Family.XATTR, Use.CHANGE_OPEN_FILE),
        _operation("removexattrat", Family.XATTR, Use.CHANGE, flags=2),
        _operation("file_setattr", Family.XATTR, Use.CHANGE, flags=4),
        _operation("execve", Family.EXEC, Use.EXECUTE),
        _operation("execveat", Family.EXEC, Use.EXECUTE, flags=4),
        _operation("connect", Family.CONNECT, Use.ADDRESS),
        _operation("sendto", Family.CONNECT, Use.ADDRESS),
        _operation("sendmsg", Family.CONNECT, Use.MESSAGE),
        _operation("sendmmsg", Family.CONNECT, Use.MESSAGES),
        _operation("bind", Family.BIND, Use.ADDRESS),
    )
}

# These calls get round path rules. Each changes what a path means, reaches a file in another way,
# or makes another process act.
BYPASSES = (
    FAMILIES["mount"]
    | (FAMILIES["ptrace"] - {NUMBERS["process_vm_readv"]})
    | {NUMBERS[name] for name in ("chroot", "fchroot", "setns")}
    | {NUMBERS[name] for name in ("open_by_handle_at", "fanotify_init")}
    | {NUMBERS[name] for name in ("acct", "swapon", "uselib", "process_madvise")}
)


def numbers_in(families: Family) -> frozenset[int]:
    return frozenset(n for n, operation in OPERATIONS.items() if operation.family & families)


def access_words(access: Access) -> list[str]:
    plain = access & ~(Access.SUBTREE | Access.REACH)
    return [str(member.name).lower() for member in plain]


def families_of(numbers: Iterable[int]) -> Family:
    return Family(sum({OPERATIONS[number].family for number in numbers if number in OPERATIONS}))
