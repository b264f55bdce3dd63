"""The system calls that wait until a program's protected variables have been checked."""

from policygen.syscalls.table import FAMILIES, NUMBERS

FORKS = frozenset(NUMBERS[name] for name in ("fork", "clone", "clone3"))
_FAMILIES = ("open", "exec", "setid", "chmod", "chown", "kill", "mount", "modules", "ptrace")
# `exit` is left out, because a thread may have unmapped its stack by then.
_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "pwritev2", "io_submit"),
    *("sendto", "sendmsg", "sendmmsg", "connect", "bind", "mq_timedsend", "msgsnd"),
    *("sendfile", "splice", "tee", "vmsplice", "copy_file_range", "ftruncate", "fallocate"),
    *(f"{kind}{verb}xattr" for kind in ("", "l", "f") for verb in ("set", "remove")),
    *("mmap", "mremap", "mprotect", "pkey_mprotect", "shmat"),
    *("setfsuid", "setfsgid", "capset", "chroot", "fchroot", "setns", "unshare"),
    *("vfork", "exit_group"),
)
SENSITIVE = FORKS.union(map(NUMBERS.__getitem__, _CALLS), *map(FAMILIES.__getitem__, _FAMILIES))
